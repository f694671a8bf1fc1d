"""One range of time in one Prometheus: which metrics and labels it has, and their values by window."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from perfward.ingest.batch import CONTEXT, Batch
from perfward.ingest.client import Client, Series
from perfward.model.arrays import Floats

Labels = Mapping[str, str]
TARGET = ("job", "instance", "exported_job", "exported_instance", "namespace", "pod")  # that tell instances apart


class Server:
    """Names are plain, as in `http_route`, also where the server keeps OpenTelemetry's dots.

    Values are arrays with NaN for none. They start `CONTEXT` windows before the range.
    """

    def __init__(self, client: Client, window: int, since: int, batch: Batch) -> None:
        self.client, self.batch, self.step, self.window = client, batch, window, f"{window // 1000}s"
        self.first = since + window - CONTEXT * window  # the end of the earliest window
        self.size = (batch.until - self.first) // window + 1
        self._span: tuple[int, int] | None = None
        self.metrics = _by_plain_name(client.metric_names(self.first - window, batch.until))
        self._labels = _by_plain_name(client.label_names(self.first - window, batch.until)) if self.metrics else {}

    def end(self, index: int) -> int:
        return self.first + index * self.step

    def during(self, first: int, last: int) -> Server:
        """One that asks only about these windows. Its arrays are as long as ours."""
        narrowed = copy.copy(self)
        narrowed._span = self.end(first), self.end(last)
        return narrowed

    def selector(self, metric: str, *matchers: str) -> str:
        return "{" + ", ".join([f"__name__={_text(self.metrics[metric])}", *filter(None, matchers)]) + "}"

    def matchers(self, patterns: Mapping[str, str], operator: str) -> str:
        return ", ".join(f"{self._label(label)}{operator}{_text(pattern)}" for label, pattern in patterns.items())

    def by(self, labels: Iterable[str]) -> str:
        return f"by ({', '.join(self._label(label) for label in dict.fromkeys(labels) if label in self._labels)})"

    def series(self, query: str, context: bool = False) -> Iterator[tuple[Labels, Series]]:
        first, last = self._span or (self.end(0 if context else CONTEXT), self.batch.until)
        for series in self.client.between(query, first, last, self.step):
            self.batch.points += len(series.values) + 20 * len(series.histograms)
            yield {_plain(label): value for label, value in series.metric.items()}, series

    def values(self, query: str, context: bool = False) -> Iterator[tuple[Labels, Floats]]:
        """One set of labels may come several times, for different windows. NaN in the answer is given as infinity."""
        for labels, series in self.series(query, context):
            if series.values:
                times, texts = zip(*series.values, strict=True)
                yield labels, self.spread(times, np.nan_to_num(np.array(texts, float), nan=np.inf, posinf=np.inf))

    def spread(self, times: Iterable[float], values: Floats) -> Floats:
        """Some servers move a range's times to their own grid, so each goes to the nearest window."""
        row, places = np.full(self.size, np.nan), np.rint((1000 * np.fromiter(times, float) - self.first) / self.step)
        inside = (places >= 0) & (places < self.size)
        row[places[inside].astype(int)] = values[inside]
        return row

    def _label(self, name: str) -> str:
        real = self._labels.get(name, name)
        return real if real == name else _text(real)


def added(total: Floats | None, more: Floats) -> Floats:
    """None only where both have none."""
    return more if total is None else np.where(np.isnan(total), more, total + np.nan_to_num(more, posinf=np.inf))


def first_of(labels: Labels, names: Iterable[str]) -> str:
    """Istio and ingress-nginx write `unknown` and `-` for none."""
    return next((value for name in names if (value := labels.get(name, "").strip()) not in ("", "unknown", "-")), "")


def _by_plain_name(names: list[str]) -> dict[str, str]:
    return {_plain(name): name for name in sorted(names)}


def _plain(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_:]", "_", name)


def _text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
