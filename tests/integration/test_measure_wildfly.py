"""`perfward measure` on a real WildFly, whose settings start as it ships them."""

import csv
import signal
import sys
from xml.etree import ElementTree

import pytest

from tests.support.processes import Process, eventually, perfward, program
from tests.support.wildfly import DATASOURCE


@pytest.fixture(scope="module")
def server(wildfly_server):
    program("wrk", "wrk")
    running = wildfly_server.reset()
    running.call("write-attribute", DATASOURCE, name="prepared-statements-cache-size", value="${cache.size:7}")
    running.reload()
    running.load(2, 16)
    return running


def configuration(server):
    return ElementTree.canonicalize(from_file=server.base / "configuration/standalone.xml", strip_text=True)


def plan(folder, server, parameters, **keys):
    (folder / "space.yaml").write_text(
        "parameters:\n  concurrency: {role: workload, levels: [16]}\n"
        + "".join(f"  {name}: {{role: {text}}}\n" for name, text in parameters.items())
    )
    target = {
        "management_url": server.management_url,
        "username": server.user,
        "password_file": server.password_file,
        "url": server.app_url,
    }
    (folder / "plan.yaml").write_text(
        "space: space.yaml\npairs: 1\nrepeats: 1\nwarm_up: 1s\nduration: 1s\nwildfly:\n"
        + "".join(f"  {key}: {value}\n" for key, value in (target | keys).items())
    )
    return "measure", folder / "plan.yaml", "--out", folder / "m.csv"


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_each_pool_takes_effect_and_the_configuration_ends_as_it_began(server, tmp_path):
    before, pools = configuration(server), ("worker_threads", "datasource_pool", "ejb_pool")
    parameters = dict.fromkeys(pools, "config, levels: [1, 16]")
    parameters |= {"statement_cache": "config, levels: [32]", "http2": "config, choices: [off]"}
    command = plan(tmp_path, server, parameters)
    with (tmp_path / "plan.yaml").open("a") as file:
        file.write("around: {worker_threads: 16, datasource_pool: 16, ejb_pool: 16}\n")
    result = perfward(*command)
    assert result.returncode == 0, result.stderr
    measured = {tuple(int(r[name]) for name in pools): float(r["throughput"]) for r in rows(tmp_path / "m.csv")}
    assert measured.pop((16, 16, 16)) > 2 * max(measured.values())
    assert len(measured) == 3
    assert max(measured.values()) <= 26  # one request at a time, of 40 ms
    assert configuration(server) == before
    assert server.password_file.read_text() not in result.stdout + result.stderr


def test_errors_are_not_throughput_and_a_refused_setting_fails_its_run(server, tmp_path):
    before = configuration(server)
    parameters = {"rows": "workload, levels: [0]", "buffers": "config, choices: [many, 64]"}
    attribute = "{buffers: '/subsystem=undertow/buffer-cache=default:buffers-per-region'}"
    assert perfward(*plan(tmp_path, server, parameters, attributes=attribute)).returncode == 1
    errors = {r["buffers"]: r["error"] for r in rows(tmp_path / "m.csv.failed")}
    assert "the server answered 400" in errors["64"]
    assert "refused" in errors["many"]
    assert configuration(server) == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_in_the_middle_of_a_change_is_undone(server, tmp_path, number):
    before = configuration(server)
    command = plan(tmp_path, server, {"ejb_pool": "config, levels: [5]"})
    stops = server.process.output().count("WFLYSRV0028")
    process = Process([sys.executable, "-m", "perfward", *command], tmp_path / "log")
    eventually(lambda: server.process.output().count("WFLYSRV0028") > stops, "a reload to begin")
    process.send(number)
    process.popen.wait(120)
    if number == signal.SIGKILL:
        assert configuration(server) != before
        assert "Restored the settings" in perfward(*command).stderr
    assert configuration(server) == before, process.output()
    assert server.call("read-attribute", name="server-state") == "running"


def test_a_wrong_password_is_one_error(server, tmp_path):
    (tmp_path / "password").write_text("wrong")
    result = perfward(*plan(tmp_path, server, {"ejb_pool": "config, levels: [5]"}, password_file="password"))
    assert (result.returncode, "check username and password_file" in result.stderr) == (1, True)
    assert not list(tmp_path.glob("m.csv*"))
