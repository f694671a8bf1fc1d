"""Simulated request windows: as lines for a daemon, or fed one by one through the daemon's admission."""

from perfward.demo.web_service import USUAL, State, WebService
from perfward.detection.sensitivity import Sensitivity
from perfward.fleet.catalog import Catalog
from perfward.fleet.fleet import Fleet
from perfward.model.times import DAY, timestamp
from tests.support.simulated import EPOCH, WINDOW, as_line

NOW = EPOCH + 400 * DAY
SLOW_PAY = State(slower={"POST /pay": 4})


def request_windows(name, count, seed=1, faults=(), fault=SLOW_PAY, first=EPOCH):
    """`faults` are ranges of windows that are in the state `fault`. There is a healthy release every 150 windows.

    `first` moves only their times, so that a test's load does not depend on the hour at which it runs.
    """
    service = WebService(name, seed)
    for i in range(count):
        state = fault if any(i in span for span in faults) else USUAL
        window = service.window(EPOCH + i * WINDOW, {"release": f"1.{i // 150}"}, state)
        yield window | {"start": timestamp(first + i * WINDOW)}


def request_lines(services, count, faults=(range(60, 90),)):
    """In order of time, of the services web-0, web-1 and so on."""
    streams = [request_windows(f"web-{i}", count, i, faults) for i in range(services)]
    return [as_line(window) for moment in zip(*streams, strict=True) for window in moment]


def beside(window, release, canary):
    """The window, with the routes of another as those of a second release."""

    def added(one, other):
        return {k: added(x, other[k]) if isinstance(x, dict) else x + other[k] for k, x in one.items() if k in other}

    own, other = canary["routes"], window["routes"]
    releases = {window["config"]["release"]: other, release: own}
    return window | {"routes": own | other | added(own, other), "releases": releases}


class Web:
    """One service, called `s`."""

    def __init__(self, seed=1, catalog=None, rate=40.0, noise=0.04, **sensitivity):
        self.fleet = Fleet(catalog or Catalog(sensitivities=(Sensitivity(**sensitivity),)))
        self.simulated, self.index, self.config = WebService("s", seed, rate, noise), 0, {"release": "1.0"}
        self._rate = rate

    def message(self, **record):
        return self.fleet.handle(as_line({"service": "s"} | record), NOW)

    def next_window(self, **state):
        self.index += 1
        return self.simulated.window(self.time(self.index - 1), self.config, State(**state))

    def run(self, count, edit=None, **state):
        """`edit` changes each window in place before it is sent. The rest are the fields of `State`."""
        windows = [self.next_window(**state) for _ in range(count)]
        for window in windows if edit else ():
            edit(window)
        return [self.message(**window) for window in windows]

    def canary(self, count, release="2.0", share=0.1, shared=None, **state):
        """Beside the configured release. Both are in the state `shared`, unless the canary has its own."""
        own = WebService("s", self.index, self._rate * share, 0.02)
        verdicts = []
        for _ in range(count):
            window = self.next_window(**(shared or {}))
            other = own.window(self.time(self.index - 1), {}, State(**(state or shared or {})))
            verdicts.append(self.message(**beside(window, release, other)))
        return verdicts

    def snapshot(self):
        self.fleet.publish()
        return self.fleet.snapshots["s"]

    @staticmethod
    def time(index):
        return EPOCH + index * WINDOW
