"""Ids in paths are told by how many values a segment takes."""

import numpy as np
import pytest

from perfward.ingest.paths import pool_ids, without_numbers
from perfward.ingest.tallies import RequestTally, RouteTally

WORDS = [
    "base64encode",
    "i18n-keys",
    "a11y-report",
    "oauth2",
    "sha256sum",
    "s3-upload",
    "2fa",
    "x509",
    "utf-8",
    "v1",
    "v2",
]
NAMES = [a + b + c for a in "bdfgk" for b in "aeiou" for c in "lmnrs"]


def tally(counts, **more):
    routes = {name: RouteTally(count=np.atleast_1d(np.array(n, float))) for name, n in counts.items()}
    return RequestTally(np.ones(1, bool), routes | more)


def pooled(counts, **more):
    pool_ids([own := tally(counts, **more)], [])
    return {name: route["count"].tolist() for name, route in own.routes.items()}


def test_only_numbers_and_hashes_are_ids_by_their_look():
    assert without_numbers("/v2/users/4711/files/0a1b2c3d4e") == "/v2/users/{id}/files/{id}"
    assert [without_numbers(f"GET /{word}") for word in WORDS] == [f"GET /{word}" for word in WORDS]


@pytest.mark.parametrize("words", [WORDS, NAMES[:90]])
def test_the_routes_of_an_api_keep_their_names(words):
    assert pooled({f"GET /{word}": 5 for word in words}) == {f"GET /{word}": [5] for word in words}


@pytest.mark.parametrize(
    "values",
    [[f"sku-{7**n}" for n in range(12)], [f"{name}7x{name}" for name in NAMES[:12]], NAMES],
)
def test_many_values_are_one_route_and_a_busy_one_among_them_is_not(values):
    counts = {f"GET /items/{value}/price": 2 for value in values} | {"GET /items/search": 900, "GET /cart": 1}
    assert pooled(counts) == {"GET /items/{id}/price": [2 * len(values)], "GET /items/search": [900], "GET /cart": [1]}


def test_ids_under_ids_are_found():
    assert pooled({f"/u/{name}/order-{n}": 1 for n, name in enumerate(NAMES)}) == {"/u/{id}/{id}": [len(NAMES)]}


def test_a_scanners_paths_make_no_ids_of_real_ones():
    scanned = {f"/{name}": RouteTally(count=np.zeros(1), refused=np.ones(1)) for name in NAMES}
    assert pooled({"/cart": 5}, **scanned)["/cart"] == [5]


def test_each_window_goes_by_the_routes_that_it_has_and_a_canary_follows_its_service():
    whole, canary = tally({f"/s-{n}": [1 if n < 3 else np.nan, 1] for n in range(12)}), tally({"/s-1": [1, 1]})
    pool_ids([whole], [canary])
    np.testing.assert_equal(whole.routes["/{id}"]["count"], [np.nan, 12])
    np.testing.assert_equal(canary.routes, {"/s-1": {"count": [1, np.nan]}, "/{id}": {"count": [np.nan, 1]}})
