"""The files that the release wrote still open. Those that need a server are in integration/test_upgrade.py."""

import json
import shutil

import pytest

from tests.support.processes import perfward
from tests.support.release import AFTER, BEFORE, BUNDLE, LAST, RELEASE, WithRequests, assert_carried_on, assert_restored
from tests.support.simulated import replayed


def test_the_bundle_keeps_its_id_and_finds_the_incident(tmp_path):
    verdicts = [json.loads(line) for line in replayed(BUNDLE, BEFORE + AFTER, tmp_path)]
    assert {verdict["bundle_id"] for verdict in verdicts} == {LAST["failing"]["bundle_id"]}
    assert {verdict["service"] for verdict in verdicts if verdict["firing"]} == {"failing"}


def test_an_incident_in_the_state_folder_goes_on_and_resolves(start, tmp_path):
    arguments = "--profiles", BUNDLE, "--state", shutil.copytree(RELEASE / "state", tmp_path / "state")
    daemon = start(*arguments).ready()
    assert_restored(daemon)
    stored = daemon.verdicts()
    assert [json.loads(line) for line in stored[-2:]] == list(LAST.values())
    assert daemon.get("/api/v1/rejected").json()["message"] == "{oops"
    answer = daemon.post([*BEFORE[-3:-1], *AFTER[:4]]).json()
    assert (answer["duplicate"], answer["accepted"]) == (2, 4)

    daemon.kill()  # the folder now holds parts from both versions
    daemon = start(*arguments).ready()
    daemon.post(AFTER[4:])
    assert_carried_on(daemon.verdicts()[len(stored) :])


@pytest.mark.parametrize("source", ["state", "state.export"])
def test_incidents_a_canary_and_corrections_of_both_kinds_of_service_go_on(start, tmp_path, source):
    if source == "state":
        shutil.copytree(WithRequests.FOLDER / source, tmp_path / "state")
    else:
        assert perfward("state", "import", WithRequests.FOLDER / source, "--state", tmp_path / "state").returncode == 0
    daemon = start("--profiles", BUNDLE, "--state", tmp_path / "state").ready()
    WithRequests.assert_restored(daemon)
    assert daemon.post([*WithRequests.BEFORE[-5:], *WithRequests.AFTER]).json()["duplicate"] == 5
    WithRequests.assert_carried_on(daemon.verdicts()[-len(WithRequests.AFTER) :])


def test_the_init_folder_is_refused_with_its_upgrade_step_and_its_history_replays(tmp_path):
    folder = shutil.copytree(RELEASE / "init", tmp_path / "init")
    refused = perfward("check-config", config := folder / "perfward.yaml")
    assert refused.returncode == 2
    assert "`histogram` has been removed; run `perfward init --force" in refused.stderr
    config.write_text(config.read_text().partition("collect:")[0])
    checked = perfward("check-config", config)
    assert checked.returncode == 0, checked.stderr
    windows = (folder / "windows.jsonl").read_bytes().splitlines()
    verdicts = [json.loads(line) for line in replayed(folder / "profiles.bundle", windows, tmp_path)]
    assert len(verdicts) == len(windows)
    assert f"bundle {verdicts[0]['bundle_id']}" in checked.stdout
    assert any(v["firing"] for v in verdicts if v["start"].startswith("2026-01-04T20"))  # an hour of errors


def test_the_space_and_history_from_init_build_a_new_bundle(tmp_path):
    space, windows = RELEASE / "init/space.yaml", RELEASE / "init/windows.jsonl"
    built = perfward("profiles", "build", "--space", space, windows, "--out", tmp_path / "new.bundle")
    assert built.returncode == 0, built.stderr
    verdicts = replayed(tmp_path / "new.bundle", windows.read_bytes().splitlines()[:100], tmp_path)
    assert json.loads(verdicts[-1])["status"] == "normal"
