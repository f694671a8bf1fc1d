"""Prometheus's remote write protocol, as far as the tests send it."""

import struct

import cramjam

from tests.support.processes import HTTP

RECEIVER = "--web.enable-remote-write-receiver"
STALE = struct.pack("<Q", 0x7FF0000000000002)  # the value that marks a series as ended


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """Of a protocol buffer."""
    if isinstance(value, bytes):
        return varint(number << 3 | 2) + varint(len(value)) + value
    return (
        varint(number << 3 | 1) + struct.pack("<d", value)
        if isinstance(value, float)
        else varint(number << 3) + varint(value)
    )


def zigzag(number):
    return number << 1 if number >= 0 else (-number << 1) - 1


def labelled(labels):
    return b"".join(
        field(1, field(1, name.encode()) + field(2, value.encode())) for name, value in sorted(labels.items())
    )


def time_series(labels, samples):
    """`samples` are epoch seconds, each with a number or `STALE`."""
    values = (b"\x09" + STALE if value is STALE else field(1, float(value)) for _, value in samples)
    points = (field(2, value + field(2, round(1000 * time))) for value, (time, _) in zip(values, samples, strict=True))
    return field(1, labelled(labels) + b"".join(points))


def write(url, body):
    answer = HTTP.post(f"{url}/api/v1/write", content=bytes(cramjam.snappy.compress_raw(body)), timeout=60)
    assert answer.is_success, answer.text
