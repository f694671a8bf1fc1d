"""The Compose file's commands, run without containers, and the systemd unit."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.support.kafka import Broker, Reader
from tests.support.processes import ROOT, Process, eventually, perfward, program
from tests.support.prometheus import promtool

COMPOSE = ROOT / "connectors/compose"
EXAMPLES = ROOT / "connectors/examples"
SERVICES = yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"]


def command(service, folder, kafka=""):
    """A service's command, with this machine's paths and addresses."""
    local = {"/example": EXAMPLES, "/var/lib/perfward": folder, "kafka:19092": kafka}
    words = SERVICES[service]["command"]
    return [next((f"{v}{word[len(k) :]}" for k, v in local.items() if word.startswith(k)), word) for word in words]


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    folder = tmp_path_factory.mktemp("volume")
    built = perfward(*command("bundle", folder))
    assert built.returncode == 0, built.stderr
    return folder


@contextmanager
def producer(folder, *arguments):
    process = Process([sys.executable, EXAMPLES / "producer.py", "--seconds", "0.1", *arguments], folder / "producer")
    try:
        yield
    finally:
        process.kill()
        print(process.output())


def assert_judged(lines):
    verdict = json.loads(lines[9])
    assert (verdict["service"], verdict["reference"]["config"]) == ("example", {"threads": 4})
    assert 0 < verdict["expected"] <= 400


def test_the_example_producer_feeds_a_daemon_with_no_broker(volume, start, tmp_path):
    daemon = start("--profiles", volume / "bundle", "--state", tmp_path).ready()
    with producer(tmp_path, "--url", daemon.url):
        eventually(lambda: len(daemon.verdicts()) >= 10, "ten verdicts")
    assert_judged(daemon.verdicts())


def test_the_example_producer_feeds_the_worker(volume, start, tmp_path):
    with Broker(tmp_path) as broker:  # its own, since the default topics are used
        worker = start(*command("worker", volume, broker.address)[1:]).ready()
        with producer(tmp_path, *command("producer", volume, broker.address)):
            eventually(lambda: sum(worker.metric("perfward_windows_total").values()) >= 10, "ten verdicts")
        assert_judged(Reader(broker, "perfward.verdicts").wait(10))
        assert worker.metric("perfward_forwarded_total") == {None: 0}


def test_ports_are_on_loopback_and_mounted_files_exist():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    sources = [mount.split(":")[0] for service in SERVICES.values() for mount in service.get("volumes", [])]
    assert [source for source in sources if "/" in source and not (COMPOSE / source).exists()] == []


def test_prometheus_and_alertmanager_accept_their_files(tmp_path):
    for path in (COMPOSE / "prometheus.yml", ROOT / "connectors/prometheus/rules.yml"):
        shutil.copy(path, tmp_path)
    promtool("check", "config", tmp_path / "prometheus.yml")
    amtool = program("amtool", "prometheus-alertmanager")
    subprocess.run([amtool, "check-config", ROOT / "connectors/prometheus/alertmanager.yml"], check=True)


def test_systemd_accepts_the_unit(tmp_path):
    unit = (ROOT / "connectors/systemd/perfward.service").read_text()
    (tmp_path / "perfward.service").write_text(unit.replace("/opt/perfward/bin", str(Path(sys.executable).parent)))
    verify = [program("systemd-analyze", "systemd"), "verify", tmp_path / "perfward.service"]
    result = subprocess.run(verify, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "perfward.service" not in result.stderr  # an unknown key is only a warning
