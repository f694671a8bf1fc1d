import random
from collections import defaultdict

import pytest

from perfward.detection.policy import Policy
from perfward.errors import OperationError
from perfward.fleet.catalog import Catalog, Entry
from perfward.fleet.fleet import Fleet
from perfward.model.space import Continuous, Discrete, Space
from tests.support.simulated import as_line, shop_windows
from tests.support.single import NOW, PARAMETERS, firing, small_model


def save(fleet, store):
    """Gives the bytes written."""
    changes = list(fleet.changes())
    for service, part, value in changes:
        store[service][part] = value
    return [len(value) for _, _, value in changes if value]


def restored(catalog, store, shuffle=random.Random(0).shuffle):  # noqa: B008
    fleet = Fleet(catalog)
    for service, parts in store.items():
        items = [(part, value) for part, value in parts.items() if value]
        shuffle(items)
        fleet.restore(service, dict(items))
    return fleet


@pytest.mark.parametrize("seed", range(3))
def test_a_restore_at_any_point_changes_no_verdict_and_no_state(shop, seed):
    chance, catalog = random.Random(seed), Catalog((Entry(shop, Policy(max_references=24)),))
    faults = [range(i, i + chance.choice([1, 5, 60])) for i in range(50, 1200, 110)]
    steady, restarted, steady_store, store = Fleet(catalog), Fleet(catalog), defaultdict(dict), defaultdict(dict)
    for window in shop_windows("s", 1200, seed, faults, changes=0.05):
        if chance.random() < 0.02:
            window["config"] = window["config"] | {"cache": "unlisted"}
        if chance.random() < 0.01:
            kind = chance.choice(["accept", "drop", "maintenance"])
            window = {"service": "s", "kind": kind, "since": window["start"][:11] + "00:00Z", "until": window["start"]}
        assert restarted.handle(as_line(window), NOW) == steady.handle(as_line(window), NOW)
        save(restarted, store)
        restarted = restored(catalog, store)
    save(steady, steady_store)
    assert steady_store == store


def test_bytes_written_per_window_do_not_grow_with_the_references(shop):
    fleet, store, written = Fleet(Catalog((Entry(shop, Policy()),))), defaultdict(dict), []
    for window in shop_windows("s", 6000, changes=0.02):
        fleet.handle(as_line(window), NOW)
        written.append(
            (len(fleet.services["s"].detector.signals["throughput"].baseline.references.by_cell), save(fleet, store))
        )
    few = [sum(sizes) for references, sizes in written[48:] if references < 40]
    many = [sum(sizes) for references, sizes in written if references == 96]
    assert sum(many) / len(many) < 1.1 * sum(few) / len(few)
    assert max(size for _, sizes in written for size in sizes) < 10_000


def test_state_of_a_later_format_is_refused(service):
    parts = {part: b"\3" + value[1:] for _, part, value in service.fleet.changes()}
    with pytest.raises(OperationError, match="upgrade"):
        Fleet(service.fleet.catalog).restore("s", parts)


THREADS, RELEASE, ARRIVALS = PARAMETERS


@pytest.mark.parametrize(
    "parameters",
    [
        PARAMETERS,
        (ARRIVALS, Discrete("release", "config", ("1.0", "1.1", "1.2", "V2"), ordered=True), THREADS),
        (*PARAMETERS, Discrete("zone", "config", ("a", "b"), ordered=False)),
        (THREADS, ARRIVALS),
        (THREADS, RELEASE, Continuous("arrival_rate", "workload", 1.5, geometric=True, demand=True)),
    ],
    ids=["new measurements", "a new level", "a new parameter", "a parameter less", "another step"],
)
@pytest.mark.parametrize("restart", [False, True])
def test_a_new_bundle_keeps_the_references_that_still_apply(service, parameters, restart):
    config, store = {"release": "v2", "zone": "a"}, defaultdict(dict)
    before = service.run(30, config=config)[-1]
    save(service.fleet, store)
    catalog = Catalog((Entry(small_model(Space("small", "requests", parameters), repeats=1), Policy()),))
    if restart:
        service.fleet = restored(catalog, store)
    else:
        service.fleet.use(catalog)
    verdicts = service.run(2, 0.8, config=config)
    assert firing(verdicts) == [False, True]
    assert verdicts[0].bundle_id != before.bundle_id
    assert (verdicts[0].reference.first, verdicts[0].reference.changed) == (before.reference.first, [])
    save(service.fleet, store)
    service.fleet = restored(catalog, store)
    assert service.run(1, 0.8, config=config)[0].incident_id == verdicts[1].incident_id


def test_a_service_that_no_bundle_matches_for_a_while_keeps_its_state(service, small):
    catalog = service.fleet.catalog
    list(service.fleet.changes())
    service.fleet.use(Catalog((Entry(small, Policy(), ("other",)),)))
    assert service.run(1)[0].reason_code == "no_bundle"
    service.fleet.use(catalog)
    assert service.run(2, 0.8)[1].firing
