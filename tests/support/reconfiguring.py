"""Windows in real time, and a daemon's trail of reconfiguration."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

import httpx

from tests.support.processes import eventually
from tests.support.simulated import as_line


@contextmanager
def feeding(measure, send):
    """Sends the windows of `measure`, which takes as long as they last, and gives all so far."""
    stop, windows = Event(), []

    def feed():
        while not stop.is_set():
            start = time.time()
            measured = measure()
            timing = {"start": round(1000 * start), "seconds": round(time.time() - start, 3)}
            windows.extend(fresh := [window | timing for window in measured])
            with suppress(httpx.TransportError):  # the daemon may have been killed
                send([as_line(window) for window in fresh])

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(feed)
        try:
            yield windows
        finally:
            stop.set()
            running.result()


def trail(daemon, service=None):
    lines = daemon.get("/api/v1/actions", **({"service": service} if service else {})).text.splitlines()
    return [json.loads(line) for line in lines]


def steps(daemon, service=None):
    return [event["step"] for event in trail(daemon, service)]


def reached(daemon, step, service=None, count=1, seconds=150):
    try:
        eventually(lambda: steps(daemon, service).count(step) >= count, f"the step {step}", seconds)
    except AssertionError as error:
        error.add_note(f"{trail(daemon)}\n{daemon.get('/api/v1/advice').text}")
        raise
    return trail(daemon, service)


def local_inventory(folder, **more):
    hosts = {"server": {"ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}"}}
    (folder / "hosts.yml").write_text(json.dumps({"all": {"hosts": hosts | more}}))
    return str(folder / "hosts.yml")
