import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from helpers import blobs, documents, squared_distances
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from covey.cluster import kmeans_plusplus


def seeds_by_definition(X, k, weights, trials, stream):
    seeds = [stream.choice(len(X), p=weights / weights.sum())]
    for _ in range(k - 1):
        closest = squared_distances(X, X[seeds]).min(axis=1)
        running = np.cumsum(weights * closest)
        candidates = running.searchsorted(stream.random_sample(trials) * running[-1])
        after, best = np.minimum(closest, squared_distances(X[candidates], X)), 0
        for trial in range(1, trials):
            differing = weights * (after[trial] != after[best])  # the other rows could only swamp the sums
            best = trial if differing @ after[trial] < differing @ after[best] * (1 - 1e-12) else best
        seeds.append(candidates[best])
    return seeds


@given(
    st.sampled_from([(40, 1), (333, 4), (2500, 17), (700, 130)]),
    st.integers(1, 11),
    st.sampled_from([(0, 1), (1.7e9, 1), (0, 1e-100), (0, 1e100)]),
    st.sampled_from([np.asarray, np.asfortranarray, sp.csr_array]),
    st.booleans(),
    st.integers(0, 1000),
)
def test_seeds_follow_the_definition(shape, trials, frame, form, weighted, seed):
    X = blobs(*shape, spread=10.0 ** (seed % 7), seed=seed) * frame[1] + frame[0]
    weights = np.random.default_rng(seed).integers(0, 50, len(X)) ** 4.0 if weighted else np.ones(len(X))
    centres, indices = kmeans_plusplus(
        form(X), 14, sample_weight=weights if weighted else None, n_local_trials=trials, random_state=seed
    )
    assert_array_equal(indices, seeds_by_definition(X, 14, weights, trials, np.random.RandomState(seed)))
    assert_array_equal(centres, X[indices])


@pytest.mark.parametrize("X", [blobs(20_000, 5), blobs(2000, 90), documents(2000, 900)], ids=lambda X: X.shape)
@pytest.mark.parametrize("seed", range(3))
def test_same_as_scikit_learn(X, seed):
    ours, theirs = (f(X, 40, random_state=seed) for f in (kmeans_plusplus, sklearn.cluster.kmeans_plusplus))
    assert_array_equal(ours[0], theirs[0], strict=True)
    assert_array_equal(ours[1], theirs[1], strict=True)


@pytest.mark.parametrize("spread", [1e6, 1e7, 1e9])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_best_row_of_a_far_tight_cluster_is_taken(spread, form):
    for seed in range(8):
        X = blobs(333, 4, spread=spread, seed=seed)
        found = kmeans_plusplus(form(X), 14, n_local_trials=7, random_state=seed)[1]
        assert_array_equal(found, seeds_by_definition(X, 14, np.ones(333), 7, np.random.RandomState(seed)))


def test_every_distinct_row_is_taken_before_any_repeat():
    X = blobs(6, 3).repeat(100, axis=0)
    assert len(np.unique(kmeans_plusplus(X, 9, random_state=0)[0][:6], axis=0)) == 6
