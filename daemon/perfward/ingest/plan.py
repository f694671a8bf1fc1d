"""The `collect` section with its presets, secrets and certificates read and checked."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from perfward.config.certificates import trust
from perfward.config.collect import Collect, Source
from perfward.errors import InputError
from perfward.ingest.assembler import batches
from perfward.ingest.batch import Batch
from perfward.ingest.prometheus.client import Client, secret
from perfward.ingest.prometheus.queries.reading import read_queries
from perfward.ingest.prometheus.queries.source import QuerySource, query_source
from perfward.ingest.prometheus.reader import RangeReader, Survey
from perfward.ingest.prometheus.requests.reading import read_requests
from perfward.ingest.prometheus.requests.source import RequestSource, request_source
from perfward.ingest.tallies import Tallies, Timeline
from perfward.model.times import read_duration

PlannedSource = QuerySource | RequestSource


@dataclass(frozen=True)
class Plan:
    """Times are milliseconds."""

    settings: Collect
    sources: tuple[PlannedSource, ...]
    window: int
    delay: int
    backfill: int

    def due(self, now: int) -> int:
        """The end of the last window that can be collected."""
        return (now - self.delay) // self.window * self.window

    def collect(
        self, client: Client, source: PlannedSource, since: int, until: int, survey: Survey | None = None
    ) -> Iterator[Batch]:
        def read(timeline: Timeline) -> Tallies:
            reader = RangeReader(client, timeline, Survey() if survey is None else survey)
            found = read_queries(reader, source) if isinstance(source, QuerySource) else read_requests(reader, source)
            reader.tallies.services += found
            return reader.tallies

        return batches(read, self.window, since, until)


def load_plan(settings: Collect) -> Plan:
    """With no sources, it collects every service's requests."""
    window, sources = settings.milliseconds("window"), list[PlannedSource]()
    for number, own in enumerate(settings.sources or (Source(preset="requests"),)):
        name = own.preset or "custom"
        name = f"{name}-{number}" if any(source.name == name for source in sources) else name
        try:
            sources.append(request_source(own, name) if own.preset == "requests" else query_source(own, name, window))
        except InputError as error:
            raise error.at(f"collect.sources.{number}") from None
    usual = "14d" if any(isinstance(source, RequestSource) for source in sources) else "2d"
    secret(settings)
    trust(settings.tls)
    backfill = read_duration(settings.backfill or usual, "")
    return Plan(settings, tuple(sources), window, settings.milliseconds("delay"), backfill)
