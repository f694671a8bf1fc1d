"""What a real daemon keeps, sends and inflates is bounded, and it ignores no part of a question."""

import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from perfward.backends.archive import Archive
from perfward.backends.sqlite.store import KEEP_REJECTED_BYTES
from perfward.web.paging import MAX_BYTES
from tests.support.processes import HTTP, Daemon, perfward, unavailable
from tests.support.request_windows import request_lines
from tests.support.simulated import as_line

LISTS = ("verdicts", "rejected", "corrections", "services", "advice", "actions")


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    (folder / "c.yaml").write_text(
        "embedded: {state: state}\nreconfiguration: {services: [{name: '*', mode: recommend}]}"
    )
    running = Daemon(
        folder, "--config", folder / "c.yaml", patch="from perfward.web import paging; paging.MAX_LINES = 500"
    )
    running.ready().post(request_lines(7, 3))
    running.folder = folder
    yield running
    running.kill()
    assert "Traceback" not in running.output()


def pages(daemon, name, **query):
    response = daemon.get(f"/api/v1/{name}", **query)
    while True:
        assert response.status_code == 200, response.text
        yield response.content
        if "next" not in response.links:
            return
        response = HTTP.get(response.url.join(response.links["next"]["url"]))


def test_rejected_messages_are_kept_and_sent_by_their_size(daemon):
    for batch in range(3):
        assert daemon.post([b"%d " % (400 * batch + i) + b"x" * 65_000 for i in range(400)]).status_code == 422
    with closing(sqlite3.connect(daemon.folder / "state/perfward.sqlite3")) as db:
        ((size,),) = db.execute("SELECT sum(length(json)) FROM rejected")
    assert KEEP_REJECTED_BYTES - 70_000 < size <= KEEP_REJECTED_BYTES
    answers = list(pages(daemon, "rejected"))
    numbers = [int(json.loads(line)["message"].split()[0]) for page in answers for line in page.splitlines()]
    assert numbers == list(range(1200 - len(numbers), 1200))
    assert max(map(len, answers)) < 1.001 * MAX_BYTES < sum(map(len, answers))


@pytest.mark.parametrize("name", ["verdicts", "services", "advice"])
def test_a_list_in_pages_is_the_whole_list(daemon, name):
    (whole,), parts = pages(daemon, name), list(pages(daemon, name, limit=3))
    assert (b"".join(parts), len(parts) > 2) == (whole, True)


def test_a_long_trail_of_corrections_is_paged_in_order_and_the_commands_read_every_page(daemon):
    notes = [{"service": "web-0", "kind": "maintenance", "end": True, "id": str(i)} for i in range(1200)]
    assert daemon.post(list(map(as_line, [*notes, notes[5]]))).json()["duplicate"] == 1
    lines = b"".join(pages(daemon, "corrections", service="web-0")).splitlines()
    assert [json.loads(line)["id"] for line in lines] == [note["id"] for note in notes]
    assert "Corrections, the last 100" in daemon.get("/service", name="web-0").text
    daemon.post([as_line({"service": f"Ünï/{i}", "start": 1767571200, "routes": {}}) for i in range(600)])
    assert len(perfward("correct", "forget", "Ünï/*", "--yes", "--url", daemon.url).stdout.splitlines()) == 600


@pytest.mark.parametrize("path", [*LISTS, "gate"])
@pytest.mark.parametrize("query", ["since_id=1", "service=a&service=b", "limit=-1", "after=x"])
def test_a_parameter_that_would_be_ignored_is_refused(daemon, path, query):
    response = HTTP.get(f"{daemon.url}/api/v1/{path}?{query}")
    assert (response.status_code, query.partition("=")[0] in response.json()["error"]) == (400, True)


def test_gzip_is_read_within_the_limit_and_anything_else_is_named(daemon):
    window = gzip.compress(as_line({"service": "zipped", "start": 1767571200, "routes": {}}))
    bomb = gzip.compress(bytes(2**20)) * 1024

    def post(body, encoding="gzip", path="windows"):
        response = HTTP.post(f"{daemon.url}/api/v1/{path}", content=body, headers={"Content-Encoding": encoding})
        return response.status_code, response.json().get("error", "")[:26]

    assert post(window) == (200, "")
    assert post(bomb) == (413, "a request holds at most 32")
    assert post(gzip.compress(bytes(2**20)), path="gate/pass") == (413, "a request holds at most 64")
    for damaged in (b"{}", window[:-12], window[:12] + bytes(20) + window[32:], window[:-8] + bytes(8)):
        assert post(damaged) == (400, "the body is not valid gzip")
    assert post(window, "br")[0] == 415


@pytest.mark.parametrize("ending", ["stop", "kill", "copied without -shm", "running"])
def test_state_is_exported_from_a_read_only_mount(start, tmp_path, ending):
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        unavailable("a read-only mount takes root")
    daemon = start("--state", tmp_path / "state").ready()
    daemon.post(request_lines(3, 10))
    {"stop": daemon.stop, "running": daemon.ready}.get(ending, daemon.kill)()
    if ending == "copied without -shm":
        (tmp_path / "state/perfward.sqlite3-shm").unlink()
    script = 'mount --bind -o ro state state && exec "$0" -m perfward state export --state state --out backup.gz'
    done = subprocess.run(["unshare", "--mount", "sh", "-c", script, sys.executable], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert len(list(Archive(tmp_path / "backup.gz").services())) == 3


def test_check_config_takes_what_run_takes(tmp_path):
    (config := tmp_path / "c.yaml").write_text("sensitivity: [{min_errors: 0.01}]")
    bare, with_state = perfward("check-config", config), perfward("check-config", "--config", config, "--state", "s")
    assert (bare.returncode, "--state DIR or --kafka" in bare.stdout) == (0, True)
    assert (with_state.returncode, "POST /api/v1/windows" in with_state.stdout) == (0, True)
    assert perfward("check-config", config, "--state", "s", "--kafka", "127.0.0.1:1").returncode == 2
