"""Tallies become whole numbers that a window may carry."""

import math

import numpy as np
import pytest

from perfward.ingest.batch import RouteRecord
from perfward.ingest.route_records import MAX_BUCKETS, MAX_ROUTES, routes_by_window
from perfward.ingest.tallies import RequestTally, RouteTally
from perfward.model.routes import POOLED


def tally(routes):
    """Of one window."""
    tallies = {name: RouteTally({key: np.array([n], float) for key, n in own.items()}) for name, own in routes.items()}
    return RequestTally(np.ones(1, bool), tallies)


def record(*instruments):
    return routes_by_window(tally({"/": figures}) for figures in instruments)[0].get("/")


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ({"count": 2.5001, "sum": 0.25001}, RouteRecord(3, sum=0.3)),
        ({"count": 2, "errors": 3}, RouteRecord(2, 2)),
        ({"count": 2, "sum": math.inf}, RouteRecord(2)),
        ({"count": 0, "refused": 4}, RouteRecord(0, refused=4)),
        ({"count": 0.4, "sum": 1}, None),
    ],
)
def test_rounding_keeps_the_mean_and_gives_nothing_impossible(figures, expected):
    assert record(figures) == expected


@pytest.mark.parametrize(
    ("buckets", "expected"),
    [
        ({0.1: 25, 1.0: 45, math.inf: 50}, {"0.1": 50, "1": 90}),
        ({0.1: 52, 1.0: 50, math.inf: 100}, {"0.1": 52, "1": 52}),
        ({0.1: 80, 1.0: 50, math.inf: 100}, {}),  # instances with different bounds
        ({0.1: math.nan, 1.0: 101, math.inf: 100}, {"1": 100}),
        ({0.1: 50}, {}),
    ],
)
def test_buckets_are_shares_of_the_count_that_never_fall(buckets, expected):
    assert record({"count": 100} | buckets).buckets == expected


def test_many_buckets_are_thinned_evenly():
    kept = record({"count": 100, math.inf: 100} | {float(n): n for n in range(1, 3 * MAX_BUCKETS + 1)}).buckets
    assert list(kept.values()) == list(range(1, 3 * MAX_BUCKETS, 3))


def test_two_instruments_add_up_only_what_both_have():
    first = {"count": 10, "errors": 1, "sum": 1, 0.1: 5, 1.0: 9, math.inf: 10}
    assert record(first, {"count": 5, "sum": 2, 1.0: 4, math.inf: 5}) == RouteRecord(15, 1, 3, {"1": 13})
    assert record(first, {"count": 5}) == RouteRecord(15, 1)


def test_the_quietest_routes_are_pooled_and_no_request_is_lost():
    routes = routes_by_window([tally({f"/{n}": {"count": n} for n in range(1, MAX_ROUTES + 3)})])[0]
    assert (len(routes), routes[POOLED].count, "/3" in routes, "/4" in routes) == (MAX_ROUTES, 1 + 2 + 3, False, True)
