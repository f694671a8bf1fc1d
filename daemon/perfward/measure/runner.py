"""Take a target through a plan's runs, and leave it as it was found."""

from __future__ import annotations

import math
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from perfward.errors import InputError, OperationError, located, quoted
from perfward.measure.block_device import BlockDeviceDriver
from perfward.measure.command import CommandDriver
from perfward.measure.driver import Driver, Snapshot
from perfward.measure.plan import CommandTarget, Plan, Values, WildFlyTarget
from perfward.measure.results import Results
from perfward.measure.wildfly import WildFlyDriver
from perfward.model.space import Parameter, Space

MAX_FAILURES_IN_A_ROW = 10
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def driver_for(plan: Plan) -> Driver:
    with located(plan.files[0]):
        if isinstance(plan.target, CommandTarget):
            return CommandDriver(plan, plan.target)
        if isinstance(plan.target, WildFlyTarget):
            return WildFlyDriver(plan, plan.target)
        return BlockDeviceDriver(plan, plan.target)


class Runner:
    def __init__(self, space: Space, driver: Driver, results: Results) -> None:
        self._space, self._driver, self._results = space, driver, results
        self._config = {p.name: p for p in space.parameters if p.role == "config"}
        self._interruptible = False
        self._signal = 0

    def recover(self) -> bool:
        """Restore what a killed measurement could not. Says whether there was any."""
        if (original := self._results.original(self._driver.target, self._config)) is not None:
            with self._catching_signals():
                self._restore(original)
        return original is not None

    def run(self, runs: Sequence[Values], report: Callable[[Values, str | None], None]) -> None:
        """`report` hears of each run, with its error if it failed."""
        original = self._driver.snapshot()
        with self._catching_signals():
            self._results.keep_original(self._driver.target, self._config, original)
            try:
                try:
                    self._interruptible = True
                    self._run_all(runs, report)
                finally:
                    self._interruptible = False
            finally:
                self._restore(original)

    def _run_all(self, runs: Sequence[Values], report: Callable[[Values, str | None], None]) -> None:
        failures = 0
        for values in runs:
            if self._signal:
                return
            start = time.time_ns() // 10**9 * 1000
            try:
                throughput = self._measure(values)
            except OperationError as error:
                self._results.add_failure(values, start, str(error))
                report(values, str(error))
                if (failures := failures + 1) == MAX_FAILURES_IN_A_ROW:
                    raise OperationError(
                        f"stopped after {failures} failed runs in a row, listed in {self._results.failures}. "
                        "Mend the cause, and the same command goes on"
                    ) from None
            else:
                self._results.add(values, start, throughput)
                report(values, None)
                failures = 0

    def _measure(self, values: Values) -> float:
        found = self._driver.apply({name: values[name] for name in self._config})
        for name, parameter in self._config.items():
            if not _holds(parameter, values, found):
                raise OperationError(f"{name} was set to {values[name]}, but reads back as {quoted(found.get(name))}")
        if (throughput := self._driver.load(values)) <= 0 and not self._space.idle(self._space.read(values)):
            raise OperationError("no work was completed")
        return throughput

    def _restore(self, original: Snapshot) -> None:
        try:
            self._driver.restore(original)
        except OperationError as error:
            raise OperationError(
                f"the original settings are NOT restored: {error}. They are kept in {self._results.journal}, "
                "and the same command tries again"
            ) from None
        self._results.journal.unlink(missing_ok=True)

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """A signal ends a run at once, but waits for a restoration."""

        def handle(number: int, _: object) -> None:
            self._signal = self._signal or number
            if self._interruptible:
                self._interruptible = False
                raise Interrupted(number)

        ignored = {signal.SIGHUP} if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else set()  # by nohup
        previous = {number: signal.signal(number, handle) for number in _SIGNALS if number not in ignored}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
        if self._signal:
            raise Interrupted(self._signal)


def _holds(parameter: Parameter, values: Values, found: Mapping[str, object]) -> bool:
    try:
        actual, wanted = parameter.read(found.get(parameter.name)), values[parameter.name]
    except InputError:
        return False
    if isinstance(actual, str) or isinstance(wanted, str):
        return actual == wanted
    return math.isclose(actual, wanted, rel_tol=1e-9)
