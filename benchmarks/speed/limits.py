"""A daemon with no broker under input that is meant to be too much."""

import threading
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.processes import HTTP, Daemon, http_client
from tests.support.simulated import as_line


def watched(daemon: Daemon, name: str, work: Callable[[], object]) -> None:
    """Do the work while `/-/healthy` is asked without pause."""
    waits, done, client = [], threading.Event(), http_client()

    def probe() -> None:
        while not done.wait(0.01):
            began = time.perf_counter()
            client.get(f"{daemon.url}/-/healthy", timeout=60).raise_for_status()
            waits.append(time.perf_counter() - began)

    with ThreadPoolExecutor(1) as pool:
        probing = pool.submit(probe)
        try:
            result = work()
            time.sleep(3)  # a refused body is still drained
        finally:
            done.set()
        probing.result()
    status = Path(f"/proc/{daemon.popen.pid}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    print(f"{name} | {result} | slowest /-/healthy {max(waits):.3f} s | peak resident memory {peak:.0f} MB", flush=True)


def abuse(folder: Path) -> None:
    deflating = zlib.compressobj(wbits=31)
    bomb = b"".join(deflating.compress(bytes(2**20)) for _ in range(1024)) + deflating.flush()
    daemon = Daemon(folder, "--state", folder / "state").ready()

    def reject(filling: bytes) -> str:
        for _ in range(20):
            daemon.post([filling * 65_000] * 500)
        stored = sum(file.stat().st_size for file in (folder / "state").iterdir())
        return f"a page of {len(daemon.get('/api/v1/rejected').content) / 1e6:.1f} MB, {stored / 1e6:.0f} MB on disk"

    def post_bombs(**headers: str) -> set[int | None]:
        def post(_: int) -> int | None:
            with suppress(httpx.TransportError):
                url, encoding = f"{daemon.url}/api/v1/windows", {"Content-Encoding": "gzip"}
                return HTTP.post(url, content=bomb, headers=headers | encoding, timeout=60).status_code
            return None

        with ThreadPoolExecutor(16) as pool:
            return set(pool.map(post, range(16)))

    try:
        watched(daemon, "16 gzip bodies of 1 GiB at once", post_bombs)
        watched(daemon, "the same, from a sender who may not write", lambda: post_bombs(Origin="http://localhost"))
        watched(daemon, "10,000 rejected messages of 65 KB", lambda: reject(b"x"))
        watched(daemon, "the same, of bytes that JSON escapes", lambda: reject(b"\1"))
    finally:
        daemon.kill()


def corrections(folder: Path) -> None:
    daemon, seconds = Daemon(folder, "--state", folder / "state").ready(), {}
    try:
        for count in (3000, 30_000):
            lines = [as_line({"service": count, "kind": "maintenance", "end": True, "id": i}) for i in range(count)]
            began = time.perf_counter()
            for first in range(0, count, 100):
                daemon.post(lines[first : first + 100]).raise_for_status()
            seconds[count] = time.perf_counter() - began
    finally:
        daemon.kill()
    few, many = seconds.values()
    print(f"30,000 corrections of one service | {many:.1f} s | {many / few:.1f} times as long as 3,000", flush=True)
