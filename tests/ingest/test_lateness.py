"""How long the live collector waits for a service, with no server. Windows are numbered from zero."""

import pytest

from perfward.ingest.batch import Batch, Collected, Record
from perfward.ingest.lateness import FOR_ALL, FOR_INSTANCE, Pace

STEP = 1000


def look(pace, now, gap=None, patience=FOR_ALL, since=None, done=4):
    """At a time in windows. The service has every window before its gap. Gives the first that is held."""
    until = int(now)
    since = until - 1 if since is None else since
    whole = [Collected(n * STEP, Record("s", "", 1)) for n in range(since, until) if gap is None or n < gap]
    batch = Batch(since * STEP, until * STEP, whole, awaited={} if gap is None else {"s": {gap * STEP: patience}})
    held = pace.hold(batch, {"s": done * STEP}, round(now * STEP))
    return held["s"] // STEP if held else None


def test_earlier_windows_are_read_again_only_once_they_have_arrived():
    pace = Pace(STEP)
    assert [(look(pace, now, gap=5), pace.ready) for now in (6, 7, 8)] == [(5, None)] * 3
    assert (look(pace, 8.2, gap=7), pace.ready) == (5, 5 * STEP)
    assert (look(pace, 8.2, gap=7, since=5), pace.ready) == (7, None)


def test_looks_at_a_service_that_has_gone_get_rare_and_end():
    pace, now, looks = Pace(STEP), 6.0, []
    while look(pace, now, gap=5) is not None and pace.ready is None:
        looks.append(now := min(pace.next_look() / STEP, int(now) + 1))
    assert (now, len([time for time in looks if time % 1])) == (6 + FOR_ALL, 5)
    assert look(pace, now, gap=5, since=5) is None
    assert not pace.waiting


def test_an_instance_is_waited_for_briefly_until_it_has_proved_late_and_again_when_it_is_punctual():
    pace = Pace(STEP)
    assert [look(pace, now, 5, FOR_INSTANCE) for now in (6, 6.2)] == [5, None]
    assert [look(pace, now, 6, FOR_INSTANCE, done=5) for now in (7, 7.9)] == [6, 6]
    assert pace.delays == {"s": STEP}
    assert [look(pace, 7.95, done=5), look(pace, 8, done=6)] == [None, None]
    assert pace.delays == {}


def test_the_first_look_is_a_little_before_the_known_delay():
    pace = Pace(STEP)
    look(pace, 6, gap=5), look(pace, 6.9), look(pace, 7, gap=6, done=5)
    assert pace.next_look() / STEP == pytest.approx(7 + 0.8 * 0.9)
