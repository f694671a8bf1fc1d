"""`init` changes a key of an existing configuration, however that is written, and nothing else."""

import pytest
import yaml

from perfward.config.collect import Collect, Source
from perfward.config.file import read_config
from perfward.errors import InputError
from perfward.onboarding.folder import write_config, write_unless_edited

WANTED = Collect("http://new:9090", (Source(preset="requests", names={"filter": 'a="b: #c"'}),), window="1m")


@pytest.mark.parametrize(
    "text",
    [
        "collect:\n  url: http://old  # mine\n  sources:\n  - preset: histogram\n    names: {a: b}\n"
        "\n# too\nlimits:\n  max_services: 7\n",
        "limits: {max_services: 7}  # mine\r\ncollect: {url: 'http://old', backfill: 3d, delay: 1s}\r\n# too\r\n",
        '# mine\n{"limits": {"max_services": 7}, "collect": {"url": "old", '
        '"basic_auth": {"username": "a", "password_file": "b"}}}\n# too',
        "# mine\n---\ncollect:\n  url: old\n  tls:\n    ca_file: a\n  # too\n  delay: 1s\nlimits: {max_services: 7}\n",
        "# mine\nlimits:\n  max_services: 7\n# too\n",
        "collect:  # mine\n    backfill: 3d\n    url: old\n    sources:\n      - throughput: >-\n          up\n"
        "# too\nlimits: {max_services: 7}",
    ],
)
def test_the_rest_of_the_file_stays(tmp_path, text):
    (path := tmp_path / "perfward.yaml").write_bytes(text.encode())
    write_config(path, WANTED, [])
    config, now = read_config(path, {}, {}), path.read_bytes()
    assert (config.collect, config.limits.max_services) == (WANTED, 7)
    assert (b"# mine" in now, b"# too" in now) == (True, True)
    assert (tmp_path / "perfward.yaml.1.old").read_bytes() == text.encode()
    write_config(path, WANTED, notes := [])
    assert (path.read_bytes(), notes) == (now, [])


BEFORE = """\
# Ours.
collect:
  url: http://old  # behind the proxy
  headers: {a: on, b: 1.10, c: ~, d: TRUE, e: 010, f: 2026-01-01T00:00:00Z, g: "quoted", h: null}
  sources:
    - preset: histogram

# Staging may wait.
routing:
  - &quiet {services: ["staging/*"], severity: warning}
  - *quiet
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_other_lines_keep_their_spelling_and_comments_their_place(tmp_path, newline):
    (path := tmp_path / "perfward.yaml").write_bytes(BEFORE.replace("\n", newline).encode())
    headers = read_config(path, {}, {}).collect.headers
    write_config(path, Collect("http://new", (Source(preset="requests"),), headers=headers), notes := [])
    expected = BEFORE.replace("old", "new").replace("histogram", "requests").replace("\n", newline)
    assert path.read_bytes().decode() == expected
    assert notes[0].startswith("Changed collect.url, collect.sources in ")


def test_new_values_that_look_like_other_types_stay_text_for_any_reader(tmp_path):
    (path := tmp_path / "perfward.yaml").write_text("collect: {url: old}\n")
    headers = {"a": "on", "b": "1.10", "c": "null"}
    write_config(path, wanted := Collect("old", headers=headers, ignore_warnings=True, timeout_seconds=2.5), [])
    assert read_config(path, {}, {}).collect == wanted
    assert yaml.safe_load(path.read_text())["collect"]["headers"] == headers


def test_a_file_that_cannot_be_edited_is_left_alone_and_not_quoted(tmp_path):
    (path := tmp_path / "perfward.yaml").write_text(text := "collect: {url: old, <<: {delay: 1s}, <<: {window: 1m}}\n")
    with pytest.raises(InputError, match=r"cannot be edited; change `collect` in it by hand$"):
        write_config(path, WANTED, [])
    assert [own.read_text() for own in tmp_path.iterdir()] == [text]


def test_a_generated_file_is_replaced_until_it_is_edited_and_then_only_by_force(tmp_path):
    path, notes = tmp_path / "rules.yml", []
    for body in ("first\n", "second\n"):
        write_unless_edited(path, "the manual", body, False, notes)
    assert (path.read_text().endswith("second\n"), notes) == (True, [])
    path.write_text(edited := path.read_text() + "mine\n")
    write_unless_edited(path, "the manual", "third\n", False, notes)
    assert path.read_text() == edited
    write_unless_edited(path, "the manual", "third\n", True, notes)
    assert (path.read_text().endswith("third\n"), (tmp_path / "rules.yml.1.old").read_text()) == (True, edited)
