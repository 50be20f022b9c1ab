"""Searches through a tree of keys that stand in for the rows, against brute force."""

import pickle

import numpy as np
import pytest
from helpers import SEEDS, assert_identical, awkward_rows, blobs, nearest_by_definition
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from covey.cluster import DBSCAN
from covey.neighbors import LocalOutlierFactor, NearestNeighbors

KINDS = st.sampled_from(["plain", "single", "grid", "decimal", "repeated", "far", "far apart", "heavy tails", "tiny"])


def blocks(a, b, unit=1.0):
    return unit * (abs(float(a[0]) - float(b[0])) + abs(float(a[1]) - float(b[1])))


def assert_as_by_definition(X, new, metric, share=0.03, **options):
    among, between = (cdist(rows.astype(float), X.astype(float), metric) for rows in (X, new))
    radius = np.quantile(among[among > 0], share, method="lower")
    model = NearestNeighbors(metric=metric, **options).fit(X)
    assert_identical(model.kneighbors(), nearest_by_definition(among, 5, skip_own=True))
    assert_identical(model.kneighbors(new), nearest_by_definition(between, 5))
    assert_array_equal(model.radius_neighbors_graph(new, radius).toarray(), between <= radius)
    ours, given = DBSCAN(radius, metric=metric, **options).fit(X), DBSCAN(radius, metric="precomputed").fit(among)
    assert_identical([ours.labels_, ours.core_sample_indices_], [given.labels_, given.core_sample_indices_])


@settings(max_examples=15)
@given(KINDS, st.integers(120, 260), SEEDS)
def test_a_function_by_definition(kind, n, seed):
    X = awkward_rows(kind, n, 2, seed)
    assert_as_by_definition(X[20:], X[:30], blocks)


@settings(max_examples=15)
@given(KINDS, st.integers(1, 3), SEEDS)
def test_canberra_by_definition(kind, d, seed):
    X = awkward_rows(kind, 1150, d, seed)
    assert_as_by_definition(X[20:], X[:30], "canberra")


@settings(max_examples=12)
@given(st.integers(1, 3), st.sampled_from([0.1, 3, 100]), st.floats(0.01, 0.9), SEEDS)
def test_canberra_by_definition_across_signs_zeros_and_sizes(d, spread, share, seed):
    """Rare signs put the nearest rows more than 1 away."""
    rng = np.random.default_rng(seed)
    X = rng.choice([-1, 0, 1], (1100, d), p=[0.03, 0.05, 0.92]) * np.exp(rng.uniform(-spread, spread, (1100, d)))
    assert_as_by_definition(X[20:], -X[:30], "canberra", share)


NO_METRICS = {
    "squared": lambda a, b: blocks(a, b) ** 2,
    "a power just over one": lambda a, b: blocks(a, b) ** 1.02,
    "lopsided": lambda a, b: blocks(a, b) * (1 + (a[0] < b[0])),
    "never zero": lambda a, b: 1 + blocks(a, b),
    "far beyond a window": lambda a, b: abs(a[0] - b[0]) if abs(a[1] - b[1]) < 1 else 1e9,
    "infinite beyond a window": lambda a, b: abs(a[0] - b[0]) if abs(a[1] - b[1]) < 5 else np.inf,
}


@pytest.mark.parametrize("name", NO_METRICS)
def test_a_function_that_is_no_metric_meets_every_pair(name):
    X, function = blobs(200, 2), NO_METRICS[name]
    expected = nearest_by_definition(cdist(X, X, function), 3, skip_own=True)
    assert_identical(NearestNeighbors(metric=function).fit(X).kneighbors(n_neighbors=3), expected)


@pytest.mark.parametrize(
    ("algorithm", "d", "prunes"), [("auto", 2, 1), ("brute", 2, 0), ("auto", 16, 0), ("ball_tree", 16, 1)]
)
def test_pairs_are_skipped_only_where_a_ball_tree_would(algorithm, d, prunes):
    calls = []
    LocalOutlierFactor(5, algorithm=algorithm, metric=lambda a, b: calls.append(1) or blocks(a, b)).fit(blobs(500, d))
    assert len(calls) < 500 * 100 if prunes else len(calls) >= 500 * 499


def test_parameters_reach_the_function_after_loading():
    X = blobs(150, 2)
    model = pickle.loads(pickle.dumps(NearestNeighbors(metric=blocks, metric_params={"unit": 4.0}).fit(X)))
    assert_identical(model.kneighbors(X + 1), nearest_by_definition(4 * cdist(X + 1, X, blocks), 5))


def test_an_error_or_nan_in_mid_search_reaches_the_caller():
    X, calls = blobs(300, 2), iter(range(3000))
    with pytest.raises(ZeroDivisionError):
        DBSCAN(metric=lambda a, b: blocks(a, b) / (next(calls, None) is not None)).fit(X)
    model = NearestNeighbors(metric=lambda a, b: blocks(a, b) if a[0] < 99 else np.nan).fit(X)
    with pytest.raises(ValueError, match="algorithm='brute'"):
        model.kneighbors([[100, 0]])
