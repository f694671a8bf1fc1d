"""Throughput, against references by condition and the change profiles of a bundle."""

from perfward.signals.throughput.signal import Throughput

SIGNALS = (Throughput,)
