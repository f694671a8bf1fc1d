"""The WildFly and log level playbooks, against a real server."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.playbooks import play
from tests.support.processes import eventually, free_port
from tests.support.wildfly import ATTRIBUTES

LISTENER = "subsystem=undertow/server=default-server/http-listener=default"
LOGGER = "com.example.shop"


@pytest.fixture(scope="module")
def server(wildfly_server):
    return wildfly_server.reset()


@pytest.fixture
def run(server, tmp_path):
    connection = {
        "wildfly_management_url": server.management_url,
        "wildfly_user": server.user,
        "wildfly_password_file": str(server.password_file),
    }

    def run_one(settings, playbook="wildfly", reload=False, **variables):
        return play(tmp_path, playbook, settings, **connection | variables, perfward_allow_reload=reload)

    return run_one


def configuration(server):
    return server.call("read-config-as-xml")


def beans_pool_sizes(server):
    beans = server.call("read-attribute", "deployment=*/subsystem=ejb3/stateless-session-bean=*", name="pool-max-size")
    return {bean["result"] for bean in beans}


def level(server):
    loggers = server.call("read-children-resources", "subsystem=logging", **{"child-type": "logger"})
    return loggers.get(LOGGER, {}).get("level")


def test_every_setting_is_checked_set_once_and_restored_exactly(server, run):
    wanted = {"worker_threads": 12, "datasource_pool": 7, "ejb_pool": 5, "statement_cache": 0, "http2": "off"}
    original, boots = configuration(server), server.boots()

    dry = run(wanted, reload=True, check=True)
    assert (dry.failure, dry.changed, dry.after) == (None, True, None)
    assert (configuration(server), server.boots()) == (original, boots)

    first = run({name: str(value) for name, value in wanted.items()}, reload=True)
    assert (first.failure, first.changed, first.before, first.after) == (None, True, dry.before, wanted)
    assert {name: server.read(name) for name in wanted} == wanted
    assert (beans_pool_sizes(server), server.boots()) == ({5}, boots + 1)
    assert first.before["ejb_pool"] == "derive-size:from-worker-pools"
    password = server.password_file.read_bytes()
    assert not [path for path in first.folder.rglob("*") if path.is_file() and password in path.read_bytes()]

    again = run(wanted, reload=True)
    assert (again.failure, again.changed, again.after, server.boots()) == (None, False, wanted, boots + 1)

    restored = run(first.before, reload=True)
    assert (restored.failure, restored.after, configuration(server)) == (None, first.before, original)


def test_worker_threads_go_there_and_back_with_no_reload(server, run):
    address, attribute = ATTRIBUTES["worker_threads"]
    size, boots = server.read("worker_threads"), server.boots()
    change = run({"worker_threads": 3})
    assert (change.before, server.read("worker_threads")) == ({"worker_threads": f"undefined:{size}"}, 3)
    assert run(change.before).after == {"worker_threads": size}
    assert (server.call("read-attribute", name="server-state"), server.boots()) == ("running", boots)

    server.call("write-attribute", address, name=attribute, value={"EXPRESSION_VALUE": "${shop.threads:24}"})
    original = configuration(server)
    assert run(run({"worker_threads": 3}).before).after == {"worker_threads": "${shop.threads:24}"}
    assert (configuration(server), server.read("worker_threads")) == (original, 24)


@pytest.mark.parametrize("check", [False, True])
def test_a_reload_that_is_not_allowed_stops_the_whole_change(server, run, check):
    original = configuration(server)
    refused = run({"worker_threads": 9, "ejb_pool": 9}, check=check)
    assert "ejb_pool" in refused.failure
    assert "perfward_allow_reload is false" in refused.failure
    assert (set(refused.before), configuration(server)) == ({"worker_threads", "ejb_pool"}, original)


@pytest.mark.parametrize("name", ["datasource_pool", "ejb_pool"])
def test_a_write_that_no_reload_followed_is_completed(server, run, name):
    address, attribute = ATTRIBUTES[name]
    if name == "ejb_pool":
        server.call("undefine-attribute", address, name="derive-size")
    server.call("write-attribute", address, name=attribute, value=41)
    boots = server.boots()
    assert "a reload is pending" in run({name: 41}).failure
    completed = run({name: 41}, reload=True)
    assert (completed.failure, completed.changed, server.boots()) == (None, True, boots + 1)
    assert name != "ejb_pool" or beans_pool_sizes(server) == {41}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"datasource_pool": -1}, "at least 1"),
        ({"worker_threads": "0"}, "at least 1"),
        ({"datasource_pool": "${shop.pool:-1}"}, "at least 1"),
        ({"worker_threads": "{{ 7 * 7 }}"}, "'{{ 7 * 7 }}'"),
    ],
)
def test_bad_settings_are_refused(server, run, settings, message):
    original = configuration(server)
    assert message in run(settings, reload=True).failure
    assert configuration(server) == original


def test_the_users_own_settings_are_read_back_and_written_all_or_none(server, run):
    pool = "/" + ATTRIBUTES["ejb_pool"][0]
    own = {
        "unit": {"address": pool, "attribute": "timeout-unit", "reload": False},
        "connections": {"address": "/" + LISTENER, "attribute": "max-connections"},
    }
    differs = run({"connections": "0500"}, reload=True, wildfly_extra_settings=own)
    assert "connections was set to 0500, but reads back as 500" in differs.failure
    assert (differs.before, differs.after) == ({"connections": "undefined"}, {"connections": 500})
    assert server.call("read-attribute", LISTENER, name="max-connections") == 500

    original = configuration(server)
    refused = run({"worker_threads": 6, "unit": "fortnights"}, wildfly_extra_settings=own)
    assert "The server refused" in refused.failure
    assert configuration(server) == original


def test_a_wrong_password_and_a_server_that_is_down_are_named(run, tmp_path):
    (tmp_path / "wrong").write_text("not the password\n")
    assert "refused the user" in run({"http2": "on"}, wildfly_password_file=str(tmp_path / "wrong")).failure
    down = f"http://127.0.0.1:{free_port()}"
    assert f"No management API answered at {down}" in run({"http2": "on"}, wildfly_management_url=down).failure


def test_a_host_with_no_python_is_not_taken_for_a_server_that_is_down(run):
    failure = run({"http2": "on"}, ansible_python_interpreter="/no/python").failure
    assert "Check ansible_python_interpreter" in failure


def test_a_logger_that_did_not_exist_is_removed_again(server, run):
    original = configuration(server)
    raised = run({"log_level": "debug"}, "log_level", log_level_logger=LOGGER)
    assert (raised.before, raised.after, level(server)) == ({"log_level": "absent"}, {"log_level": "DEBUG"}, "DEBUG")
    assert run(raised.before, "log_level", log_level_logger=LOGGER).after == raised.before
    assert configuration(server) == original
    assert run({"log_level": "DEBUG"}, "log_level", check=True).before == {"log_level": "INFO"}  # the root logger


def test_a_level_is_held_and_then_restored(server, run):
    server.call("add", f"subsystem=logging/logger={LOGGER}", level="WARN")
    with ThreadPoolExecutor() as pool:
        held = pool.submit(run, {"log_level": "TRACE"}, "log_level", log_level_logger=LOGGER, log_level_hold_seconds=1)
        eventually(lambda: level(server) == "TRACE", "the level to rise")
    assert (held.result().failure, held.result().before, level(server)) == (None, {"log_level": "WARN"}, "WARN")
