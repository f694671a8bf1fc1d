"""`perfward collect`."""

from __future__ import annotations

import signal
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfward.cli import prometheus_options as options
from perfward.cli.options import Brokers, refuse_to_overwrite
from perfward.errors import InputError, OperationError

if TYPE_CHECKING:
    from perfward.config.schema import Config
    from perfward.ingest.live import Sink
    from perfward.ingest.plan import Plan

STOP_SECONDS = 5


def collect(
    prometheus: options.Address = None,
    preset: options.PresetName = None,
    names: options.Names = None,
    window: options.WindowLength = None,
    config: options.CollectFile = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=f"Write the past from here. {options.TIME}")] = None,
    until: options.Until = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="For the past. [default: standard output]")] = None,
    kafka: Brokers = None,
    url: Annotated[str | None, typer.Option(help="A daemon with no broker. [default: http://127.0.0.1:9464]")] = None,
    listen: Annotated[
        str | None, typer.Option("--web.listen-address", metavar="HOST:PORT", help="Serve the collector's metrics.")
    ] = None,
) -> None:
    """Make windows from Prometheus: live, or with --since for a past range."""
    if since is None and (until or out):
        raise InputError("--until and --out are for a past range; add --since, such as --since 14d")
    if since is not None and (kafka or url or listen):
        raise InputError("a past range is written to a file; to send it, drop --since and set collect.backfill")
    if kafka and url:
        raise InputError("give --kafka or --url, not both")
    settings, plan = options.collect_configuration(config, prometheus, preset, names, window, kafka)
    if since is None:
        _follow(settings, plan, _sink(settings, url), listen)
    else:
        refuse_to_overwrite([out], [config])
        _write(plan, since, until, out)


def _write(plan: Plan, since: str, until: str | None, out: Path | None) -> None:
    import msgspec

    from perfward.tables.files import atomic_write

    notes, services, count, transitional = list[str](), set(), 0, 0
    with atomic_write(out) if out else nullcontext(sys.stdout.buffer) as file:
        for _, (_, record) in options.read_history(plan, since, until, notes):
            file.write(msgspec.json.encode(record) + b"\n")
            services.add(record.service)
            count, transitional = count + 1, transitional + record.transitional
    summary = f"Services: {len(services)}. Windows: {count}, of which {transitional} are transitional."
    print(summary, *notes, sep="\n", file=sys.stderr)


def _sink(config: Config, url: str | None) -> Sink:
    if config.kafka is None or url is not None:
        from perfward.ingest.daemon_sink import DaemonSink

        return DaemonSink(url, config.web)
    from perfward.backends.kafka.clients import Connection
    from perfward.backends.kafka.tail import TopicSink

    return TopicSink(Connection(config.kafka))


def _follow(config: Config, plan: Plan, sink: Sink, listen: str | None) -> None:
    from prometheus_client import start_http_server

    from perfward import logs
    from perfward.config.schema import host_and_port
    from perfward.fleet.catalog import Catalog
    from perfward.fleet.status import DaemonStatus
    from perfward.ingest.live import follow
    from perfward.web.metrics import collector_registry

    logs.configure(config.log)
    status, stop = DaemonStatus(Catalog(())), threading.Event()
    if listen:
        host, port = host_and_port(listen)
        try:
            start_http_server(port, host or "0.0.0.0", collector_registry(status))
        except OSError as error:
            raise OperationError(f"cannot listen on {listen} ({error.strerror}); choose another address") from None
    # A query under way need not be waited for: whatever has not arrived is collected at the next start.
    worker = threading.Thread(target=follow, args=(lambda: plan, sink, status, stop), daemon=True)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    worker.start()
    while worker.is_alive() and not stop.is_set():
        worker.join(0.2)
    worker.join(STOP_SECONDS)
