"""On Kafka, any worker answers for the whole fleet."""

import json
import re

import pytest

from perfward.backends.kafka import sender
from perfward.backends.kafka.clients import Connection
from perfward.config.file import read_config
from tests.support.kafka import Deployment, by_service
from tests.support.mixed import mixed_lines
from tests.support.processes import eventually
from tests.support.simulated import as_line

SOON_QUIET = """
from perfward.backends import batch
batch.SWEEP_SECONDS = 0.7
"""


@pytest.fixture
def site(broker, bundle, tmp_path):
    return Deployment(broker, tmp_path, bundle, partitions=4)


def lines_of(response):
    assert response.status_code == 200, response.text
    return sorted(response.text.splitlines())


def whole(daemon):
    return "Perfward-Unseen" not in daemon.get("/api/v1/advice").headers


def test_two_workers_give_the_same_answers_about_every_service(start, site):
    lines = mixed_lines(5, 3, 90, range(60, 90))
    lines = [as_line(json.loads(line) | {"labels": {"team": "red"}}) for line in lines]
    names = sorted(by_service(lines))
    advised = {"reconfiguration": {"services": [{"name": "*", "mode": "recommend"}]}}
    site.config.write_text(json.dumps(json.loads(site.config.read_text()) | advised))
    first = start("--config", site.config)
    second = start("--config", site.config)
    workers = first.ready(), second.ready()
    site.send(lines[:400])
    eventually(lambda: all(0 < w.metric("perfward_services")[None] < len(names) for w in workers), "a shared fleet")
    site.send(lines[400:])
    site.reader("verdicts").wait(len(lines))

    def alike(path, **query):
        answers = [worker.get(path, **query) for worker in workers]
        return all(a.status_code == 200 for a in answers) and lines_of(answers[0]) == lines_of(answers[1])

    def charts(worker, name):
        return re.findall(r'data-spec="([^"]*)"', worker.get("/service", name=name).text)

    eventually(lambda: all(map(whole, workers)) and alike("/api/v1/advice"), "the same advice")
    assert len(lines_of(first.get("/api/v1/advice"))) == len(names)
    for name in names:
        eventually(lambda: charts(first, name) == charts(second, name) != [], f"the same charts of {name}", 20)  # noqa: B023

    accepts = [as_line({"service": name, "kind": "accept", "id": f"a-{name}"}) for name in names]
    answer = first.post([*accepts, accepts[0], as_line({"service": "nobody", "kind": "accept"}), b"{"]).json()
    assert [entry["service"] for entry in answer["corrections"]] == names
    assert (answer["accepted"], answer["duplicate"], answer["rejected"]) == (len(names), 1, 2)
    assert [error["reason_code"] for error in answer["errors"]] == ["unknown_service", "not_json"]
    assert second.post([as_line({"service": "nobody", "kind": "accept"})]).status_code == 422
    eventually(lambda: alike("/api/v1/corrections"), "the same audit trail")
    assert len(lines_of(second.get("/api/v1/corrections"))) == len(names)

    connection = Connection(read_config(site.config, {}, {}).kafka)
    (forgotten,) = sender.apply(connection, [(names[0], as_line({"service": names[0], "kind": "forget"}))], 60)
    assert forgotten.kind == "forget"
    assert sender.services(connection) == {name: {"team": "red"} for name in names[1:]}
    for worker in workers:
        eventually(lambda: worker.get("/api/v1/advice", service=names[0]).status_code == 404, "it to go")  # noqa: B023
        assert len(lines_of(worker.get("/api/v1/corrections", service=names[0]))) == 2
        assert {worker.get(f"/api/v1/{p}", service="nobody").status_code for p in ("corrections", "actions")} == {404}


def test_a_worker_says_so_when_another_has_gone_quiet(start, broker, bundle, tmp_path):
    site = Deployment(broker, tmp_path, bundle, session_timeout_seconds=60)
    workers = [start("--config", site.config, patch=SOON_QUIET) for _ in range(2)]
    eventually(
        lambda: all(0 < len(w.metric("perfward_lag_messages")) < 3 and whole(w) for w in workers), "a share each"
    )
    workers[1].kill()
    eventually(lambda: not whole(workers[0]), "the first to notice", 30)
    answer = workers[0].get("/api/v1/advice", service="nobody")
    assert answer.status_code == 503
    assert "no worker has been heard from" in answer.json()["error"]
