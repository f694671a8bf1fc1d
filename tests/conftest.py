import copy
import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command does, before numpy is loaded

import pytest
from hypothesis import HealthCheck, settings

from perfward.profiles.bundle_file import write_bundle
from perfward.signals.throughput.model import Model
from tests.support.kafka import SharedBroker, stop_shared
from tests.support.processes import Daemon
from tests.support.request_windows import Web
from tests.support.simulated import shop_bundle
from tests.support.single import Single, small_model
from tests.support.wildfly import WildFly

pytest.register_assert_rewrite("tests.support.release")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shop():
    return Model(shop_bundle())


@pytest.fixture(scope="session")
def bundle(shop, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "shop.bundle"
    write_bundle(path, shop.bundle, 1_767_000_000)
    return path


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return SharedBroker((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kafka")


@pytest.fixture(scope="session")
def wildfly_server(tmp_path_factory):
    """Its tests run on one worker, and each module begins with `reset`."""
    with WildFly(tmp_path_factory.mktemp("wildfly")) as running:
        yield running


@pytest.fixture
def start(tmp_path):
    """Starts daemons. They are killed after the test, and their logs are shown if it fails."""
    started = []

    def start_one(*arguments, **options):
        started.append(Daemon(tmp_path, *arguments, **options))
        return started[-1]

    yield start_one
    for daemon in started:
        daemon.kill()
        print(f"--- {daemon.url}\n{daemon.output()[-6000:]}")


@pytest.fixture(scope="session")
def small():
    return small_model()


@pytest.fixture
def service(small):
    """A service with a healthy day behind it."""
    single = Single(small)
    single.run(288)
    return single


@pytest.fixture(scope="session")
def seasoned():
    web = Web()
    web.run(3 * 288 + 96)
    return web


@pytest.fixture
def web(seasoned):
    """A request service with three healthy days behind it, at eight in the morning."""
    return copy.deepcopy(seasoned)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file runs on one worker. Those that wait for servers go first, so that no worker is left waiting at the end."""
    slow = ("wildfly", "kafka", "backends", "playbooks", "integration", "deployment", "grafana", "detection")
    items.sort(key=lambda item: next((i for i, name in enumerate(slow) if name in item.nodeid.split("::")[0]), 9))
    for item in items:
        item.add_marker(pytest.mark.xdist_group("wildfly" if "wildfly" in item.path.name else item.path.stem))


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session):
    if "PYTEST_XDIST_WORKER" not in os.environ:
        stop_shared(session.config._tmp_path_factory.getbasetemp() / "kafka")
