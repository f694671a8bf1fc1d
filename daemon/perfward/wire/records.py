"""One message or line of JSON: a window, or an operator's correction."""

from __future__ import annotations

import json
from typing import Any

import msgspec

from perfward.errors import InputError, quoted
from perfward.model.labels import read_labels
from perfward.model.routes import COUNT
from perfward.model.settings import read_settings
from perfward.model.space import MAX_TEXT, SWITCH, Space
from perfward.model.spelling import fold_name, to_number
from perfward.model.times import read_time
from perfward.model.verdict import rounded
from perfward.model.window import Window, read_throughput
from perfward.tables.files import recognise
from perfward.wire.request_records import check_labels, read_releases, read_routes

MAX_BYTES = 2**18
MAX_DEPTH = 8
MAX_VALUES = 256  # in `config` and `workload` together
MAX_METRICS = 1000
MAX_SAMPLES = 10_000  # of one metric
SCHEMA_PREFIX = 5  # bytes that Confluent's serializers put first: a zero, and the schema's id

Record = dict[str, Any]

_FIELDS = frozenset(
    (
        "service",
        "start",
        "seconds",
        "throughput",
        "config",
        "workload",
        "metrics",
        "transitional",
        "kind",
        "routes",
        "releases",
        "labels",
    )
)
_decode = msgspec.json.Decoder().decode


def parse(message: bytes) -> Record:
    """The message as an object with folded field names and a usable `service`."""
    if len(message) > MAX_BYTES:
        raise InputError(
            f"the message is larger than {MAX_BYTES // 1024} KiB; send fewer metrics, routes or buckets", "too_large"
        )
    if framed := message.startswith(b"\0"):
        message = message[SCHEMA_PREFIX:]
    try:
        record = _decode(message)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        if framed and not message.lstrip().startswith(b"{"):
            problem = "the message has a schema's id but no JSON; use the JSON Schema serializer, not Avro or Protobuf"
            raise InputError(problem, "not_json") from None
        record = _parse_leniently(message)
    if type(record) is not dict:
        raise InputError('the message is not a JSON object; send one {"service": ...} per line or message', "not_json")
    containers = message.count(b"{") + (b"[" in message and message.count(b"["))
    if containers > MAX_DEPTH and containers - _in_routes(record) > MAX_DEPTH - 2:
        _check_depth(record)
    if not _FIELDS.issuperset(record):
        record = {fold_name(name): value for name, value in record.items()} | record
    service = record.get("service")
    if type(service) is int:
        service = str(service)
    if type(service) is not str or not 0 < len(service := service.strip()) <= MAX_TEXT or not service.isprintable():
        raise InputError(
            f"service must be 1 to {MAX_TEXT} printable characters, not {quoted(service)}", "invalid_service"
        )
    fields: Record = record
    fields["service"] = service
    return fields


def is_window(record: Record) -> bool:
    return (kind := record.get("kind")) is None or str(kind).strip().lower() == "window"


def read_window(record: Record, space: Space | None, requests: bool = False) -> Window:
    """Throughput is read if there is a `space` to judge it in, and routes if `requests` is set."""
    if "start" not in record or (space is not None and "throughput" not in record):
        raise InputError(f"{'throughput' if 'start' in record else 'start'} is missing", "missing_field")
    seconds = record.get("seconds")
    seconds = 300.0 if seconds is None or seconds == 300 else to_number(seconds, "seconds")
    if not 0.001 <= seconds <= 31 * 86_400:
        raise InputError(f"seconds must be above zero and at most 31 days, not {seconds:g}", "invalid_number")
    config, workload = _object(record, "config"), _object(record, "workload")
    if len(config) + len(workload) > MAX_VALUES:
        raise InputError(f"config and workload hold more than {MAX_VALUES} values; send the space's", "too_large")
    values = config | workload
    if len(values) < len(config) + len(workload) and any(config.get(n, v) != v for n, v in workload.items()):
        raise InputError("a parameter has one value in config and another in workload", "invalid_parameter")
    if metrics := "metrics" in record and _object(record, "metrics"):
        _check_metrics(metrics)
    transitional = record.get("transitional") or False
    if type(transitional) is not bool:
        transitional = {"1": True, "0": False, **SWITCH}.get(str(transitional).strip().lower())
        if transitional is None:
            raise InputError(f"transitional must be true or false, not {quoted(record['transitional'])}")
    start, given = read_time(record["start"], "start"), record.get("throughput")
    service, labels = record["service"], read_labels(record["labels"]) if "labels" in record else None
    if not requests:
        assert space is not None
        throughput = read_throughput(given)
        return Window(
            service, start, seconds, throughput, space.read(values), transitional, metrics or None, labels=labels
        )
    if record.get("labels") is not None:
        check_labels(record["labels"])
    routes, refused = read_routes(record["routes"])
    throughput = read_throughput(given) if space else rounded(sum(map(COUNT, routes.values())) / seconds)
    condition, settings = space.read(values) if space else None, read_settings(config)
    served = routes, settings, refused, labels, read_releases(record["releases"]) if "releases" in record else None
    return Window(service, start, seconds, throughput, condition, transitional, metrics or None, *served)


def _parse_leniently(message: bytes) -> object:
    """A byte-order mark is harmless. NaN and Infinity are read so that the field that holds them can be named."""
    if (text := recognise(message)) is None:
        raise InputError("not valid JSON in UTF-8", "not_json")
    try:
        record = json.loads(str(text))
        json.dumps(record, ensure_ascii=False).encode()  # half of a surrogate pair cannot be stored
    except RecursionError:
        raise _too_deep() from None
    except json.JSONDecodeError as error:
        problem = f"{error.msg} at character {error.pos + 1}"
        raise InputError(f"not valid JSON ({problem}); send one whole object per line or message", "not_json") from None
    except ValueError:
        raise InputError("not valid JSON in UTF-8", "not_json") from None
    return record


def _in_routes(record: Record) -> int:
    """How many objects are a route or its buckets. They lie side by side, and add two levels between them."""
    if type(routes := record.get("routes")) is not dict:
        return 0
    return sum([1 + (type(route.get("buckets")) is dict) for route in routes.values() if type(route) is dict])


def _check_depth(record: Record) -> None:
    level: list[Any] = [record]
    for _ in range(MAX_DEPTH):
        children = (child for node in level for child in (node.values() if type(node) is dict else node))
        level = [child for child in children if type(child) in (dict, list)]
    if level:
        raise _too_deep()


def _too_deep() -> InputError:
    return InputError(f"the message is nested deeper than {MAX_DEPTH} levels", "too_large")


def _object(record: Record, name: str) -> Record:
    value = record.get(name)
    if type(value) is dict:
        return value
    if value is not None:
        raise InputError(f"{name} must be an object of names and values, not {quoted(value)}")
    return {}


def _check_metrics(metrics: Record) -> None:
    if len(metrics) > MAX_METRICS or any(type(v) is list and len(v) > MAX_SAMPLES for v in metrics.values()):
        raise InputError(f"a window holds at most {MAX_METRICS} metrics of {MAX_SAMPLES} samples each", "too_large")
