import csv
import json
import sys

import pytest

from perfward.cli.main import main
from tests.support.simulated import as_line, shop_windows, write_shop_files


@pytest.fixture
def run(monkeypatch, capfd, tmp_path):
    monkeypatch.chdir(tmp_path)

    def command(line, code=0):
        monkeypatch.setattr(sys, "argv", ["perfward", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capfd.readouterr()
        assert stopped.value.code == code, printed.err
        return printed

    write_shop_files(tmp_path)
    return command


BUILD = "profiles build --space space.yaml measurements.csv --out b"


def test_from_measurements_to_verdicts(run, tmp_path):
    assert "9 of 9 steps" in run(BUILD).out
    shown = run("profiles show b").out
    assert "360 test-bed runs" in shown
    assert "\u2588" in next(line for line in shown.splitlines() if line.startswith("threads: 16 to 32"))
    facts = json.loads(run("profiles show b --json").out)
    replay = run("replay --profiles b windows.jsonl --out v.jsonl")
    assert (replay.out, "Incidents: 1." in replay.err) == ("", True)
    assert run("replay --profiles b windows.jsonl").out == (tmp_path / "v.jsonl").read_text()
    assert json.loads((tmp_path / "v.jsonl").read_text().splitlines()[-1])["bundle_id"] == facts["bundle_id"]
    assert facts["bundle_id"] in run(BUILD).out  # the same input gives the same bundle


def test_a_bundle_from_history_says_what_it_is_and_what_it_lacks(run):
    run("profiles build --space space.yaml windows.jsonl --out b")
    shown = run("profiles show b").out
    assert "(observational)" in shown
    assert "db_pool: 10 to 20 has 0, and uses" in shown.split("Not covered")[1]


def test_a_misspelled_setting_in_the_measurements_is_pointed_out(run, tmp_path):
    measurements = tmp_path / "measurements.csv"
    measurements.write_text(measurements.read_text().replace("local", "lokal", 1))
    assert "not listed for cache: 'lokal'" in run(BUILD).out


def test_replay_names_the_lines_it_refuses_and_goes_on(run, tmp_path):
    run(BUILD)
    (tmp_path / "w.jsonl").write_text("Exported windows\n" + (tmp_path / "windows.jsonl").read_text())
    result = run("replay --profiles b w.jsonl")
    assert "w.jsonl, line 1: not valid JSON" in result.err
    assert result.out == run("replay --profiles b windows.jsonl").out


def test_a_service_name_stays_text_in_a_spreadsheet(run, tmp_path):
    run(BUILD)
    (tmp_path / "w.jsonl").write_bytes(b"\n".join(map(as_line, shop_windows('=1+1,"x"', 40, faults=[range(30, 40)]))))
    run("replay --profiles b w.jsonl --out v.csv")
    last = list(csv.DictReader((tmp_path / "v.csv").read_text().splitlines()))[-1]
    assert (last["service"], last["incident_id"][:2], last["status"]) == ('\'=1+1,"x"', "'=", "anomalous")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("profiles build --space nothing.yaml measurements.csv --out old", "nothing.yaml: cannot be read"),
        ("profiles build --space space.yaml space.yaml --out old", "no column for"),
        ("profiles build --space space.yaml measurements.csv --out measurements.csv", "is also an input"),
        ("profiles show space.yaml", "is not a profile bundle"),
        ("replay --profiles b space.yaml --out old", "space.yaml, line 1: not valid JSON"),
        ("replay --profiles b windows.jsonl --out windows.jsonl", "is also an input"),
        ("replay windows.jsonl", "pass --profiles"),
        ("run --profiles b", "choose one source"),
        ("run --profiles b --state s --kafka k:1", "choose one source"),
        ("run --profiles b --kafka kafka", "write it as HOST:PORT"),
        ("demo --export .", "exists already"),
    ],
)
def test_an_input_error_is_one_line_exits_2_and_overwrites_nothing(run, bundle, tmp_path, line, message):
    (tmp_path / "old").write_text("kept")
    (tmp_path / "b").write_bytes(bundle.read_bytes())
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (error,) = run(line, code=2).err.splitlines()
    assert message in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(b'"version":1', b'"version":2', "upgrade perfward"), (b'"runs":360', b'"runs":361', "damaged or edited")],
)
def test_a_bundle_that_is_newer_or_altered_is_refused(run, bundle, tmp_path, old, new, message):
    (tmp_path / "b").write_bytes(bundle.read_bytes().replace(old, new))
    assert message in run("profiles show b", code=2).err
