"""Ask a recipe's queries, and join their answers into windows.

A window depends on what Prometheus holds for it and for the `CONTEXT` windows before it, and on nothing else. So it
is the same whichever range it was collected in, and whichever worker collected it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from statistics import median

from perfward.errors import InputError, OperationError, quoted
from perfward.ingest import table
from perfward.ingest.batch import CONTEXT, Batch, Collected, Record
from perfward.ingest.client import Client
from perfward.ingest.recipe import SAMPLES, VALUE, Recipe
from perfward.ingest.requests.recipe import RequestRecipe
from perfward.ingest.requests.windows import fetch_requests, request_batches
from perfward.ingest.table import Key, Table
from perfward.model.space import MAX_TEXT, Setting
from perfward.model.spelling import tidy
from perfward.model.times import timestamp

WHOLE, HALF = 0.85, 0.5  # of the usual number of scrapes: below these a window is transitional, and left out
FEW = 4  # with fewer scrapes in a window, one less is only the way that they fall
UNSEEN = 0.25  # the share of scrapes that may fail before a window is left out
BLIND_BATCH, LONGEST_BATCH = 96, 2000  # windows of each service: while their number is unknown, and at most
BATCH_WINDOWS = 50_000  # of all services


class _LeftOutError(Exception):
    """The outcome's code, and why."""


def batches(client: Client, recipe: Recipe | RequestRecipe, since: int, until: int) -> Iterator[Batch]:
    """The windows between two multiples of their length, in pieces that fit in memory."""
    if isinstance(recipe, RequestRecipe):
        yield from request_batches(client, recipe, since, until)
        return
    services = len(client.at(recipe.throughput, until)) if until - since > CONTEXT * recipe.window else 0
    while since < until:
        size = min(max(BATCH_WINDOWS // services, 1), LONGEST_BATCH) if services else BLIND_BATCH
        batch = fetch(client, recipe, since, min(since + size * recipe.window, until))
        yield batch
        since, services = batch.until, max([services, *batch.seen.values()])


def fetch(client: Client, recipe: Recipe | RequestRecipe, since: int, until: int) -> Batch:
    if isinstance(recipe, RequestRecipe):
        return fetch_requests(client, recipe, since, until)
    batch, step = Batch(until), recipe.window
    throughput = table.numbers(client.between(recipe.throughput, since + step, until, step), recipe)
    if not throughput.rows:
        return batch
    join = _Join(client, recipe, since, batch)
    for key, row in throughput.rows.items():
        service = recipe.prefix + "/".join(filter(None, key)).strip()
        for end in row:
            batch.seen[end] += 1
            try:
                if not (any(key) and 0 < len(service) <= MAX_TEXT and service.isprintable()):
                    labels = ", ".join(recipe.labels)
                    raise _LeftOutError("no_service", f"the throughput has no usable {labels}; set the name `service`")
                record = join.record(service, key, end, _number(throughput, key, end, "throughput", 0.0))
                batch.windows.append(Collected(end - step, record))
            except _LeftOutError as error:
                code, why = error.args
                batch.left_out[code] += 1
                if code not in batch.problems:
                    batch.problems[code] = f"{quoted(service)} at {timestamp(end - step)}: {why}"
    if recipe.routes is not None:
        served = {
            (own.service, start): own for start, own in fetch_requests(client, recipe.routes, since, until).windows
        }
        for start, record in batch.windows:
            if own := served.get((record.service, start)):
                record.routes, record.labels = own.routes, own.labels
    batch.windows.sort(key=lambda window: (window.start, window.record.service))
    return batch


class _Join:
    def __init__(self, client: Client, recipe: Recipe, since: int, batch: Batch) -> None:
        self._recipe, step, until = recipe, recipe.window, batch.until
        first, earlier = since + step, since + step - CONTEXT * step
        self._workload = {
            name: table.numbers(client.between(query, first, until, step), recipe)
            for name, query in recipe.workload.items()
        }
        self._config = {
            name: table.settings(client.between(setting.query, earlier, until, step), recipe, setting.label)
            for name, setting in recipe.config.items()
        }
        self._scrapes = [table.numbers(client.between(q, earlier, until, step), recipe) for q in recipe.scrapes or ()]
        self._metrics: dict[str, Table[float]] = {}
        for name, query in recipe.metrics.items():
            try:
                answer = client.between(query, since + step // SAMPLES, until, step // SAMPLES)
                self._metrics[name] = table.numbers(answer, recipe)
            except (InputError, OperationError) as error:  # no verdict depends on it
                batch.problems[f"metric {name}"] = f"windows go without the metric {name}: {error}"

    def record(self, service: str, key: Key, end: int, throughput: float) -> Record:
        step = self._recipe.window
        before = range(end - step, end - step - CONTEXT * step, -step)
        config, changing = self._settings(key, end, before)
        whole = self._whole(key, end, before, changing)
        workload = {name: _number(found, key, end, name) for name, found in self._workload.items()}
        times, metrics = range(end - step + step // SAMPLES, end + 1, step // SAMPLES), {}
        for name, found in self._metrics.items():
            row = found.row(key)
            if samples := [_short(row[time]) for time in times if time in row and math.isfinite(row[time])]:
                metrics[name] = samples
        start = timestamp(end - step)
        return Record(service, start, step // 1000, throughput, config, workload, metrics, changing or not whole)

    def _settings(self, key: Key, end: int, before: range) -> tuple[dict[str, Setting], bool]:
        """And whether they are changing. While an info metric is briefly absent, its last value is taken."""
        config: dict[str, Setting] = {}
        changing = False
        for name, found in self._config.items():
            row, setting = found.row(key), self._recipe.config[name]
            live, last = row.get(end), next((row[time] for time in before if time in row), None)
            if values := live or last:
                changing |= live is None or len(live) > 1 or (last is not None and live[0] not in last)
                config[name] = tidy(float(values[0])) if setting.label == VALUE else values[0]
            elif setting.default is not None:
                config[name] = setting.default
            else:
                raise _LeftOutError("missing", f"{name} has no value; correct its query, or give it a `default`")
        return config, changing

    def _whole(self, key: Key, end: int, before: range, changing: bool) -> bool:
        """Over a window that was scraped in part, `rate` gives that part of the truth."""
        if not self._scrapes:
            return True
        each, total, failed = (found.row(key) for found in self._scrapes)
        scrapes, usual = each.get(end, 0.0), median([each[time] for time in before if time in each] or [0.0])
        if not scrapes or (scrapes < HALF * usual and not changing):
            raise _LeftOutError("not_scraped", "over half of the window's scrapes are missing")
        # An instance that serves but is not scraped takes its share out of every sum. One that has been retired
        # fails no scrape, and one that has long been down is no longer missed.
        most = max(total.get(time, 0.0) for time in (end, *before))
        missing = most - total.get(end, 0.0)
        # Without `up` the two look alike. Demand falls with the throughput, so if there is one, no harm is done.
        # Otherwise all count as failed, but one for each instance, which a window's edge may cut off.
        assumed = 0.0 if self._recipe.demand else missing - total.get(end, 0.0) / scrapes
        lost = min(missing, failed.get(end, assumed)) / (most or 1)
        if lost > UNSEEN and not changing:
            raise _LeftOutError("not_scraped", "over a quarter of the service's scrapes have failed")
        enough = WHOLE * usual if usual >= FEW else usual - 1
        return before[0] in each and scrapes >= enough and lost <= 1 - WHOLE


def _number(found: Table[float], service: Key, end: int, name: str, least: float = -math.inf) -> float:
    key = found.key_for(service)
    if clash := found.clashes.get((key, end)):
        labels = ", ".join(sorted({label for label, _ in clash[0].items() ^ clash[1].items()}))
        raise _LeftOutError("ambiguous", f"{name} has several series, which differ in {labels}; sum by ($service)")
    value = found.rows.get(key, {}).get(end)
    if value is None or not math.isfinite(value) or value < least:
        raise _LeftOutError("missing", f"{name} {'has no value' if value is None else f'is {value}'}; check its query")
    return _short(value)


def _short(value: float) -> float:
    return float(f"{value:.7g}")
