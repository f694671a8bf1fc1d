"""The export file, and the step that puts imported files in place."""

import gzip
import json
import shutil
from contextlib import closing, suppress
from pathlib import Path

import pytest

from perfward.backends.archive import Archive, Position, write_archive
from perfward.backends.sqlite import transfer
from perfward.backends.sqlite.store import SqliteStore
from perfward.errors import InputError
from tests.fleet.test_fixtures import V1
from tests.support.processes import ROOT, perfward

EXPORT = ROOT / "tests/fixtures/export-v1/state.export"
WHOLE = EXPORT.read_bytes()
LINES, MIDDLE = gzip.decompress(WHOLE).splitlines(keepends=True), len(WHOLE) // 2


def test_an_export_in_format_version_1_resumes_its_incident(start, tmp_path):
    assert Archive(EXPORT).positions == [Position("AAAAAAAAAAAAAAAAAAAAAQ", 0, 104)]
    transfer.replace(tmp_path, Archive(EXPORT), force=False)
    daemon = start("--profiles", V1 / "shop.bundle", "--state", tmp_path).ready()
    daemon.post((V1 / "next.jsonl").read_bytes().splitlines())
    assert json.loads(daemon.verdicts()[0])["incident_id"] == "shop@2026-01-05T08:00:00Z"
    assert len(daemon.get("/api/v1/corrections").text.splitlines()) == 2
    assert perfward("state", "export", "--state", tmp_path, "--out", tmp_path / "perfward.sqlite3").returncode == 2
    write_archive(tmp_path / "again", transfer.export(tmp_path))
    events = Archive(EXPORT).events
    assert Archive(tmp_path / "again").events[: len(events)] == events != []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WHOLE[:MIDDLE], "is cut short"),
        (WHOLE[:MIDDLE] + bytes(64) + WHOLE[MIDDLE + 64 :], "is damaged"),
        (WHOLE[:-8] + bytes(4) + WHOLE[-4:], "is damaged"),
        (WHOLE + WHOLE, "has been edited"),
        (gzip.compress(b"".join(LINES[:2] + LINES[3:])), "has been edited"),
        (gzip.compress(b"".join(LINES[:3] + LINES[2:])), "is repeated"),
        (gzip.compress(b"".join(LINES).replace(b'"version":1', b'"version":2', 1)), "upgrade perfward"),
        (b"", "is not an export"),
        ((V1 / "actions.sqlite3").read_bytes(), "is not an export"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_whole_is_refused_before_anything_is_changed(tmp_path, content, message):
    (tmp_path / "export").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Archive(tmp_path / "export")


def test_an_import_that_dies_at_any_step_leaves_the_old_state_or_the_new(tmp_path, monkeypatch):
    def held(folder):
        with closing(SqliteStore(folder, 10)) as store:
            return dict(store.services()).keys(), (folder / "actions.sqlite3").exists()

    with closing(SqliteStore(tmp_path / "old", 10)) as store:
        store.commit([("old", "head", b"\1")], {})
    outcomes = []
    for steps in range(12):
        folder, left = shutil.copytree(tmp_path / "old", tmp_path / str(steps)), iter(range(steps))

        def mortal(move, left=left):
            def dying(*arguments):
                if next(left, None) is None:
                    raise SystemExit
                return move(*arguments)

            return dying

        with monkeypatch.context() as patch, suppress(SystemExit):
            for name in ("rename", "replace", "rmdir"):
                patch.setattr(Path, name, mortal(getattr(Path, name)))
            transfer.replace(folder, Archive(EXPORT), force=True)
        names, trail = held(folder)
        outcomes.append(("old" in names, "shop" in names, trail))
    assert set(outcomes) == {(True, False, False), (False, True, True)}
