"""`init` changes a key of an existing configuration, however that is written, and nothing else."""

import pytest

from perfward.config.collect import Collect, Source
from perfward.config.file import read_config
from perfward.onboarding.folder import write_config

WANTED = Collect("http://new:9090", (Source(preset="requests", names={"filter": 'a="b: #c"'}),), window="1m")


@pytest.mark.parametrize(
    "text",
    [
        "collect:\n  url: http://old  # mine\n  sources:\n  - preset: histogram\n    names: {a: b}\n"
        "\n# too\nlimits:\n  max_services: 7\n",
        "limits: {max_services: 7}  # mine\r\ncollect: {url: 'http://old', backfill: 3d, delay: 1s}\r\n# too\r\n",
        '# mine\n{"limits": {"max_services": 7}, "collect": {"url": "old", '
        '"basic_auth": {"username": "a", "password_file": "b"}}}\n# too',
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
