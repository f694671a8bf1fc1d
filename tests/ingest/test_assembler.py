"""The rules for gaps, resets and settings, on small tallies. Windows are numbered from zero."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfward.ingest.assembler import LONGEST_BATCH, assemble, batches
from perfward.ingest.batch import RouteRecord
from perfward.ingest.lateness import RECENT
from perfward.ingest.tallies import LOOKBACK, Defect, RequestTally, RouteTally, Scrapes, ServiceTally, Tallies, Timeline
from tests.support.known_series import codes

STEP, WINDOWS, NAN = 300_000, 30, np.nan
TIMELINE = Timeline(STEP, 0, WINDOWS * STEP)
NUMBERS = np.arange(-LOOKBACK, WINDOWS)
both_kinds = pytest.mark.parametrize("kind", ["requests", "throughput"])


def row(usual, *changes):
    """Each change is a first window, the window after the last, and a value."""
    values = np.full(TIMELINE.size, float(usual))
    for first, end, value in changes:
        values[(first <= NUMBERS) & (end > NUMBERS)] = value
    return values


def requests(count, **more):
    figures = {"count": count, "sum": 0.05 * count}
    return RequestTally(~np.isnan(count), {"/": RouteTally(figures)}, **more)


def service(kind, amount=None, **more):
    amount = row(100) if amount is None else amount
    return ServiceTally("shop", **{kind: [requests(amount)] if kind == "requests" else amount}, **more)


def assembled(*services):
    return assemble(Tallies(TIMELINE, list(services)))


def records(tally):
    return {start // STEP: record for start, record in assembled(tally).windows}


def outcome(tally):
    """The transitional windows, and those that are not there."""
    found = records(tally)
    return [n for n, record in found.items() if record.transitional], sorted(set(range(WINDOWS)) - set(found))


def values(tally, name, *windows):
    return [records(tally)[window].config.get(name) for window in windows]


@both_kinds
def test_no_traffic_is_a_window_and_no_series_is_none(kind):
    tally = service(kind, row(100, (3, 4, 0), (5, 7, NAN)))
    batch, idle = assembled(tally), records(tally)[3]
    assert outcome(tally) == ([], [5, 6])
    assert (idle.routes, idle.throughput) == (({}, None) if kind == "requests" else (None, 0))
    assert (batch.seen[4 * STEP], batch.seen[6 * STEP], codes(batch)) == (1, 0, {})


@both_kinds
@pytest.mark.parametrize(
    ("usual", "scrapes", "expected"),
    [
        (20, 17, ([], [])),
        (20, 16, ([5], [])),
        (20, 10, ([5], [])),
        (20, 9, ([], [5])),
        (5, 4, ([5], [])),
        (3, 2, ([], [])),
        (3, 1, ([], [5])),
        (20, NAN, ([6], [5])),
    ],
)
def test_missing_scrapes_make_a_window_transitional_and_then_unusable(kind, usual, scrapes, expected):
    assert outcome(service(kind, scrapes=Scrapes(row(usual, (5, 6, scrapes))))) == expected


@both_kinds
def test_a_long_gap_does_not_lower_the_usual_number_of_scrapes(kind):
    tally = service(kind, row(100, (0, 8, NAN)), scrapes=Scrapes(row(20, (0, 8, NAN), (8, 9, 2), (9, 10, 12))))
    assert outcome(tally) == ([9], list(range(9)))


@both_kinds
def test_a_new_service_starts_with_one_transitional_window(kind):
    born = (-LOOKBACK, 4, NAN)
    assert outcome(service(kind, row(100, born), scrapes=Scrapes(row(20, born, (4, 5, 3))))) == ([4], [0, 1, 2, 3])


@both_kinds
def test_a_change_of_a_setting_does_not_excuse_missing_scrapes(kind):
    settings = {"threads": {8: row(1, (5, WINDOWS, NAN)), 16: row(NAN, (5, WINDOWS, 1))}}
    assert outcome(service(kind, settings=settings, scrapes=Scrapes(row(20, (5, 6, 4))))) == ([], [5])


@both_kinds
@pytest.mark.parametrize(
    ("lost", "failed", "expected"),
    [
        (100, 0, ([], [])),  # retired
        (20, 20, ([], [])),
        (40, 40, (list(range(5, 17)), [])),
        (100, 100, ([], list(range(5, 17)))),
        (100, NAN, ([], list(range(5, 17)))),  # nothing says that they were retired
    ],
)
def test_of_ten_instances_those_that_are_down_are_missed_for_the_lookback(kind, lost, failed, expected):
    scrapes = Scrapes(row(20), row(200, (5, WINDOWS, 200 - lost)), row(0, (5, WINDOWS, failed)))
    assert outcome(service(kind, scrapes=scrapes)) == expected


def test_a_window_that_comes_mostly_from_false_resets_is_left_out_and_explained():
    batch = assembled(ServiceTally("shop", [requests(row(100), from_resets=row(NAN, (2, 3, 50), (3, 5, 51)))]))
    assert (codes(batch), batch.seen[4 * STEP]) == ({"resets": 2}, 1)
    assert batch.left_out[0][:2] == (3 * STEP, "shop")
    assert batch.left_out[0].reason.startswith("its counters are reset")


def test_a_sources_own_defect_comes_first_and_costs_no_other_service():
    defect = Defect("ambiguous", "two series", NUMBERS == 5)
    odd = service("throughput", scrapes=Scrapes(row(20, (5, 6, 1))), defects=[defect])
    batch = assembled(odd, ServiceTally("cart", throughput=row(1)))
    assert codes(batch) == {"ambiguous": 1}
    assert [record.service for _, record in batch.windows[8:12]] == ["cart", "shop", "cart", "cart"]


@pytest.mark.parametrize("bad", [NAN, np.inf])
def test_a_throughput_window_needs_its_numbers(bad):
    tally = service("throughput", row(100, (1, 2, -1), (2, 3, np.inf)), workload={"queue": row(-2, (3, 4, bad))})
    assert (outcome(tally), codes(assembled(tally))) == (([], [1, 2, 3]), {"missing": 3})
    assert records(tally)[0].workload == {"queue": -2}


@pytest.mark.parametrize(("kind", "transitional"), [("requests", [5, 9]), ("throughput", [5, 6, 7, 8, 9])])
def test_a_rollout_is_transitional_at_its_ends_and_for_throughput_all_through(kind, transitional):
    usage = {1: row(3, (7, 9, 1), (9, WINDOWS, NAN)), 2: row(NAN, (5, WINDOWS, 2))}
    tally = service(kind, settings={"cpu_limit": usage})
    assert outcome(tally) == (transitional, [])
    assert values(tally, "cpu_limit", 4, 6, 7, 9) == [1, 1, 2, 2]


@pytest.mark.parametrize(("kind", "transitional"), [("requests", []), ("throughput", [5])])
def test_an_autoscalers_step_disturbs_only_throughput(kind, transitional):
    usage = {1: row(1, (5, WINDOWS, NAN)), 2: row(NAN, (5, WINDOWS, 1))}
    assert outcome(service(kind, settings={"replicas": usage})) == (transitional, [])


@both_kinds
def test_an_absent_setting_holds_for_the_lookback_and_then_has_its_default_or_is_missing(kind):
    settings = {"threads": {8: row(1, (5, WINDOWS, NAN))}}
    assert values(service(kind, settings=settings), "threads", 16, 17) == [8, None]
    assert values(service(kind, settings=settings, defaults={"threads": "auto"}), "threads", 16, 17) == [8, "auto"]
    held = list(range(5, 17)) if kind == "throughput" else []
    assert outcome(service(kind, settings=settings, defaults={"threads": None})) == (held, list(range(17, WINDOWS)))


def test_a_setting_that_changed_while_it_was_absent_is_a_change():
    usage = {"1": row(1, (5, WINDOWS, NAN)), "2": row(NAN, (8, WINDOWS, 1))}
    assert outcome(service("requests", settings={"release": usage})) == ([8], [])


def test_the_release_is_the_oldest_with_a_fair_share_of_the_requests_whatever_its_instances():
    usage = {"old": row(1), "new": row(NAN, (5, WINDOWS, 9))}
    new = row(NAN, (5, 7, 10), (7, 9, 60), (9, 11, 90))
    releases = {"old": [requests(100 - new)], "new": [requests(new)]}
    tally = service("requests", settings={"release": usage}, releases=releases)
    assert values(tally, "release", 4, 6, 8, 10) == ["old", "old", "old", "new"]
    assert [list(records(tally)[n].releases or ()) for n in (4, 6, 8)] == [[], ["old", "new"], ["new", "old"]]


def test_only_the_four_busiest_releases_are_kept_and_an_idle_one_is_listed():
    releases = {str(number): [requests(row(number))] for number in range(6)}
    assert list(records(service("requests", releases=releases))[0].releases) == ["5", "4", "3", "2"]
    two = records(service("requests", releases={name: releases[name] for name in "01"}))[0]
    assert two.releases == {"1": {"/": RouteRecord(1, sum=0.05)}, "0": {}}


def test_labels_follow_their_use_and_metrics_keep_only_finite_samples():
    team = {"a": row(1, (5, WINDOWS, NAN)), "b": row(NAN, (5, WINDOWS, 1))}
    metrics = {"heap": np.tile([1.23456, NAN, np.inf], TIMELINE.size), "queue": row(2, (5, 6, NAN))}
    found = records(service("requests", labels={"team": team}, metrics=metrics))
    assert (found[4].labels, found[4].metrics) == ({"team": "a"}, {"heap": [1.235], "queue": [2]})
    assert (found[5].labels, found[5].metrics, found[5].transitional) == ({"team": "b"}, {"heap": [1.235]}, False)


rows = st.lists(st.sampled_from([NAN, NAN, 1, 9, 17, 20, 20]), min_size=TIMELINE.size, max_size=TIMELINE.size)


@both_kinds
@given(st.tuples(*[rows.map(np.array)] * 6), st.integers(0, WINDOWS - 1))
def test_a_window_is_the_same_in_whichever_range_it_is_assembled(kind, arrays, first):
    def windows(start):
        amount, each, total, failed, old, new = (array[start:].astype(float) for array in arrays)
        settings = {"release": {"1": old, "2": new}}
        tally = service(kind, amount, scrapes=Scrapes(each, total, failed), settings=settings)
        return assemble(Tallies(TIMELINE._replace(since=start * STEP), [tally])).windows

    assert windows(first) == [window for window in windows(0) if window.start >= first * STEP]


@pytest.mark.parametrize(("points", "longest"), [(0, LONGEST_BATCH), (10_000, 30), (10**6, 1)])
def test_batches_cover_the_range_once_and_shrink_with_the_points_in_a_window(points, longest):
    def read(timeline):
        tally = ServiceTally("shop", throughput=np.ones(timeline.size))
        return Tallies(timeline, [tally], points=points * (timeline.size - LOOKBACK))

    found = list(batches(read, STEP, 0, 700 * STEP, live=True))
    assert (found[-1].until - found[-1].since) // STEP == RECENT
    assert [start for batch in found for start, _ in batch.windows] == list(range(0, 700 * STEP, STEP))
    assert max(later.until - earlier.until for earlier, later in pairwise(found[:-1])) == longest * STEP
