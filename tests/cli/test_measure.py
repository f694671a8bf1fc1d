"""`perfward measure` with the command driver. The system is a file of settings and a few lines of shell."""

import csv
import json
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

from perfward.errors import InputError
from perfward.measure.plan_file import read_plan
from tests.support.processes import Process, eventually, perfward

SPACE = """
parameters:
  threads: {role: config, levels: [1, 2, 4]}
  mode:    {role: config, choices: [plain, "a, $(touch pwned) `touch pwned`; 'b"]}
  clients: {role: workload, factor: 2, demand: true}
"""
PLAN = """
space: space.yaml
ranges: {clients: [1, 2]}
pairs: 8
warm_up: 1s
duration: 2s
command:
  apply: |
    . ./before-apply
    printf 'threads=%s\\nmode=%s\\n' "$PERFWARD_THREADS" "$PERFWARD_MODE" > settings
  read: [cat, settings]
  load: |
    echo "$PERFWARD_SECONDS" >> loads
    . ./before-load
    echo some chatter
    echo $(( $(sed -n s/threads=//p settings) * PERFWARD_CLIENTS * PERFWARD_SECONDS ))
"""
ORIGINAL = "threads=7\nmode=unlisted\n"
RUNS = 24  # the whole of this small space, twice
HANG = 'if [ "$(wc -l < loads)" = 8 ]; then sleep 60 & echo $! > hanging; wait; fi'


@pytest.fixture
def bed(tmp_path):
    files = {"space.yaml": SPACE, "plan.yaml": PLAN, "settings": ORIGINAL, "before-apply": "", "before-load": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def measure(bed, *options):
    return perfward("measure", bed / "plan.yaml", "--out", bed / "m.csv", *options)


def rows(bed, name="m.csv"):
    return list(csv.DictReader((bed / name).read_text().splitlines()))


def hanging(bed):
    (bed / "before-load").write_text(HANG)
    command = [sys.executable, "-m", "perfward", "measure", bed / "plan.yaml", "--out", bed / "m.csv"]
    process = Process(command, bed / "log")
    return process, int(eventually(lambda: (bed / "hanging").exists() and (bed / "hanging").read_text(), "a hang"))


def alive(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().split()[2] != "Z"


def assert_complete(bed):
    found = rows(bed)
    assert set(Counter((r["threads"], r["mode"], r["clients"]) for r in found).values()) == {2}
    assert len(found) == RUNS
    assert all(int(r["throughput"]) == int(r["threads"]) * int(r["clients"]) * 2 for r in found)
    assert (bed / "settings").read_text() == ORIGINAL
    assert not (bed / "m.csv.restore").exists()


def test_from_a_plan_to_profiles(bed):
    assert len(measure(bed, "--dry-run").stdout.splitlines()) == RUNS
    assert not (bed / "loads").exists()
    result = measure(bed)
    assert (result.returncode, "has 24 runs" in result.stdout) == (0, True), result.stderr
    assert_complete(bed)
    assert (bed / "loads").read_text().split() == ["1", "2"] * RUNS
    assert not (bed / "pwned").exists()
    perfward("profiles", "build", "--space", bed / "space.yaml", bed / "m.csv", "--out", bed / "b")
    assert (
        min(p["pairs"] for p in json.loads(perfward("profiles", "show", bed / "b", "--json").stdout)["profiles"]) >= 8
    )
    assert measure(bed).returncode == 0
    assert len((bed / "loads").read_text().split()) == 2 * RUNS  # nothing was left to do


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_load_and_restores_and_the_next_start_resumes(bed, number):
    process, load = hanging(bed)
    assert "another `perfward measure`" in measure(bed).stderr
    (bed / "before-apply").write_text("touch restoring; sleep 0.5")
    process.send(number)
    eventually((bed / "restoring").exists, "the restoration")
    process.send(number)
    assert process.popen.wait(30) == 128 + number
    assert ((bed / "settings").read_text(), alive(load)) == (ORIGINAL, False)
    (bed / "before-apply").write_text("")
    before = rows(bed)
    assert "of which 3 are done" in measure(bed).stderr
    assert rows(bed)[:3] == before
    assert_complete(bed)


def test_after_kill_9_the_next_start_restores_the_first_settings(bed):
    process, load = hanging(bed)
    process.kill()
    Process(["/bin/sh", "-c", f"kill {load}"], bed / "log").popen.wait()
    assert (bed / "settings").read_text() != ORIGINAL
    (bed / "other").mkdir()
    for name in ("plan.yaml", "space.yaml"):
        (bed / "other" / name).write_text((bed / name).read_text())
    other = perfward("measure", bed / "other/plan.yaml", "--out", bed / "m.csv")
    assert (other.returncode, "from another plan" in other.stderr) == (2, True)
    assert "Restored the settings" in measure(bed).stderr
    assert_complete(bed)


@pytest.mark.parametrize(
    ("hook", "fault", "error"),
    [
        ("before-load", "echo out of memory >&2; exit 3", "ended with status 3: 'out of memory'"),
        ("before-load", "echo NaN; exit", "must print the throughput"),
        ("before-load", "echo 0; exit", "no work was completed"),
        ("before-apply", "PERFWARD_THREADS=3", "threads was set to 4, but reads back as '3'"),
    ],
)
def test_a_failed_run_is_recorded_as_failed_and_tried_again(bed, hook, fault, error):
    (bed / hook).write_text(f'if [ "$PERFWARD_THREADS" = 4 ]; then {fault}; fi')
    result = measure(bed)
    assert (result.returncode, "8 of 24 runs failed" in result.stderr) == (1, True)
    assert [(r["threads"], error in r["error"]) for r in rows(bed, "m.csv.failed")] == [("4", True)] * 8
    assert Counter(r["threads"] for r in rows(bed)) == {"1": 8, "2": 8}
    assert (bed / "settings").read_text() == ORIGINAL
    (bed / hook).write_text("")
    assert measure(bed).returncode == 0
    assert_complete(bed)


def test_a_target_that_always_hangs_is_given_up(bed):
    (bed / "plan.yaml").write_text(
        "space: space.yaml\nranges: {clients: [1, 2]}\nwarm_up: 0\nduration: 0.1s\ntimeout: 0.1s\n"
        "command: {load: [sleep, 60]}"
    )
    assert "stopped after 10 failed runs" in measure(bed).stderr
    assert {r["error"] for r in rows(bed, "m.csv.failed")} == {"`load` did not end within 0.2 s"}


def test_a_restoration_that_fails_is_loud_and_is_tried_again(bed):
    (bed / "before-apply").write_text('[ "$PERFWARD_THREADS" != 7 ] || exit 0')
    result = measure(bed)
    assert (result.returncode, "NOT restored" in result.stderr) == (1, True)
    (bed / "before-apply").write_text("")
    assert measure(bed).returncode == 0
    assert_complete(bed)


def test_someone_elses_file_is_not_continued(bed):
    (bed / "m.csv").write_text("a,b\n1,2\n")
    assert measure(bed).returncode == 2
    assert ((bed / "m.csv").read_text(), (bed / "loads").exists()) == ("a,b\n1,2\n", False)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pairs: 8", "pears: 8", "line 4: the plan has no field 'pears'"),
        ("pairs: 8", "pairs: 0", "line 4: `pairs` must be a whole number"),
        ("pairs: 8", "around: {threads: 3}", "line 4: threads '3' is not measured"),
        ("pairs: 8", "block_device: {device: x}", "exactly one of"),
        ("duration: 2s", "duration: 2", "line 6: `duration` '2' is not a duration"),
        ("ranges: {clients: [1, 2]}", "", "clients is continuous"),
        ("[1, 2]", "[2, 1]", "line 3: the range of clients must rise"),
        ("[1, 2]", "[0, 2]", "line 3: the range of clients must lie above zero"),
        ("  read: [cat, settings]\n", "", "needs a value for `read`"),
        (PLAN[PLAN.index("command:") :], "wildfly: {url: x}", "which attribute threads is"),
    ],
)
def test_a_bad_plan_names_the_line_and_the_remedy(bed, old, new, message):
    (bed / "plan.yaml").write_text(PLAN.replace(old, new))
    with pytest.raises(InputError) as error:
        read_plan(bed / "plan.yaml")
    assert message in str(error.value)
