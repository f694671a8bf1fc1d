"""What the releases at commits 370c014 and f551694 wrote and offered. The fixtures are never regenerated."""

import json

from tests.support.processes import ROOT

RELEASE = ROOT / "tests/fixtures/370c014"
BUNDLE = RELEASE / "shop.bundle"
BEFORE, AFTER = ((RELEASE / f"{name}.jsonl").read_bytes().splitlines() for name in ("before", "after"))
LAST = {v["service"]: v for v in map(json.loads, (RELEASE / "last-verdicts.jsonl").read_bytes().splitlines())}
FAULT_ENDS = "2026-01-05T06:40:00Z"


def assert_restored(daemon):
    """Before any new window, the daemon shows what the release knew."""
    assert ["It was in an incident then" in daemon.get("/service", name=name).text for name in LAST] == [
        name == "failing" for name in LAST
    ]
    assert daemon.metric("perfward_expected_throughput") == {name: v["expected"] for name, v in LAST.items()}
    trail = [json.loads(line) for line in daemon.get("/api/v1/corrections").text.splitlines()]
    assert [(entry["service"], entry["kind"], entry["note"]) for entry in trail] == [
        ("healthy", "maintenance", "planned")
    ]
    assert [daemon.get("/service", name=name).status_code for name in LAST] == [200, 200]


def assert_carried_on(lines):
    """Of the verdicts on `AFTER`. How many good windows resolve an incident is not a promise."""
    verdicts = [json.loads(line) for line in lines]
    failing, healthy = ([v for v in verdicts if v["service"] == name] for name in ("failing", "healthy"))
    assert len(failing) == len(healthy) == len(AFTER) / 2
    assert {v["bundle_id"] for v in verdicts} == {LAST["failing"]["bundle_id"]}

    during = [v for v in failing if v["start"] < FAULT_ENDS]
    incident = LAST["failing"]["incident_id"]
    assert {(v["firing"], v["incident_id"]) for v in during} == {(True, incident)}
    assert all(0.6 < v["throughput"] / v["expected"] < 0.8 for v in during)
    assert during[0]["suspects"][0]["metric"] == "lock_wait"
    firing = [v["firing"] for v in failing]
    assert firing == sorted(firing, reverse=True)
    assert not firing[-1]
    assert {v["incident_id"] for v in failing if v["firing"]} == {incident}

    assert not any(v["firing"] for v in healthy)
    assert [v["reason_code"] for v in healthy if v["status"] == "unknown"] == ["maintenance"] * 6


class WithRequests:
    """The release at f551694. `shop` and `checkout` are in an incident, and `search` has a canary on trial."""

    FOLDER = RELEASE.with_name("f551694")
    BEFORE = (FOLDER / "before.jsonl").read_bytes().splitlines()
    AFTER = (FOLDER / "after.jsonl").read_bytes().splitlines()
    LAST = {v["service"]: v for v in map(json.loads, (FOLDER / "last-verdicts.jsonl").read_bytes().splitlines())}  # noqa: RUF012

    @classmethod
    def assert_restored(cls, daemon):
        assert daemon.metric("perfward_expected_throughput") == {name: v["expected"] for name, v in cls.LAST.items()}
        trail = map(json.loads, daemon.get("/api/v1/corrections").text.splitlines())
        assert sorted((entry["service"], entry["id"]) for entry in trail) == [
            ("checkout", "ticket-1"),
            ("shop", "ticket-1"),
        ]
        assert "Release 1.2 has errors" in daemon.get("/service", name="search").text
        answer = daemon.get("/api/v1/gate", service="search", release="1.3").json()
        assert (answer["result"], answer["against"], answer["windows"]) == ("pending", "1.1", 2)

    @classmethod
    def assert_carried_on(cls, lines):
        verdicts = [json.loads(line) for line in lines]
        assert len(verdicts) == len(cls.AFTER)
        for name in ("shop", "checkout"):
            own = [v for v in verdicts if v["service"] == name]
            assert [v["incident_id"] for v in own[:8]] == [cls.LAST[name]["incident_id"]] * 8
            assert not any(v["firing"] for v in own[16:])
            assert [v["reason_code"] for v in own if v["status"] == "unknown"] == ["maintenance"] * 3
        results = [v["releases"]["1.3"] for v in verdicts if v["service"] == "search"]
        assert (results.index("pass") < 6, results[-1]) == (True, "pass")
