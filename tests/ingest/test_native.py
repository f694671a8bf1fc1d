"""Buckets from native histograms, in the form in which Prometheus 3 answers. `make prometheus3` tries the real one."""

import math

import pytest

from perfward.ingest.prometheus.client import NativeHistogram
from perfward.ingest.prometheus.reader import RangeReader, Survey
from perfward.ingest.prometheus.requests.native import add_buckets
from perfward.ingest.tallies import RouteTally, Timeline


def cumulative(*series, seconds=1.0):
    """Each series is a list of buckets, with their lower and upper bound and their count. All are of one route."""
    route = RouteTally()
    points = [[(1.0, NativeHistogram("", "", [(0, *map(str, bucket)) for bucket in own]))] for own in series]
    add_buckets(RangeReader(None, Timeline(1000, 0, 1000), Survey()), [(route, own) for own in points], seconds)
    return {bound: values[-1] for bound, values in route.items()}


def test_custom_bounds_are_exact_also_where_series_fill_different_buckets():
    found = cumulative([("-Inf", 0.03, 5), (0.03, 0.07, 2)], [(0.3, 0.7, 1), (5, "+Inf", 1)])
    assert found == {0.03: 5, 0.07: 7, 0.3: 7, 0.7: 8, 5: 8, math.inf: 9}


@pytest.mark.parametrize("seconds", [1, 0.001])
def test_exponential_buckets_are_merged_at_bounds_of_their_own(seconds):
    found = cumulative([(-1e-39, 1e-39, 1), (2**3.75, 16, 2), (16, 2**4.25, 4)], seconds=seconds)
    assert (len(found), [found[bound * seconds] for bound in (8, 16, 32)]) == (18, [1, 3, 7])
