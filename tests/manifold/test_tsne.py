"""t-SNE is chaotic, so its parts are held to their definitions and its maps to scikit-learn's in quality."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import (
    SEEDS,
    assert_identical,
    awkward_data,
    blobs,
    distances_in_order,
    documents,
    if_thorough,
    in_new_process,
    peak_bytes,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import entr, rel_entr
from sklearn import manifold
from sklearn.datasets import load_digits
from sklearn.manifold._t_sne import _kl_divergence_bh

from covey._simd._dispatch import active, supported
from covey.manifold import TSNE, _shares, trustworthiness
from covey.manifold._descent import ExactDescent, TreeDescent
from covey.manifold._perplexity import share_out
from covey.neighbors import NearestNeighbors, kneighbors_graph

DIGITS, LABELS = load_digits(return_X_y=True)


def some_shares(n, seed=0):
    rng = np.random.default_rng(seed)
    shares = rng.random((n, n)) * ((rng.random((n, n)) < 0.1) | np.eye(n, k=1, dtype=bool))
    np.fill_diagonal(shares, 0)
    return (shares + shares.T) / (2 * shares.sum())


def by_definition(shares, places):
    """The divergence, and scikit-learn's form of its gradient, which in up to two dimensions is the derivative."""
    places = places.astype(float)
    freedom, gaps = max(places.shape[1] - 1, 1), places[:, None] - places
    weights = (1 + (gaps**2).sum(axis=2) / freedom) ** (-(freedom + 1) / 2) * (1 - np.eye(len(places)))
    forces = (shares - weights / weights.sum()) * weights
    return rel_entr(shares, weights / weights.sum()).sum(), (2 + 2 / freedom) * np.einsum("ij,ijk->ik", forces, gaps)


def by_tree(shares, places, angle):
    return TreeDescent(places, entr(shares).sum(), sp.csr_array(shares), angle).gradient()


def assert_same_gradient(ours, expected, tolerance):
    assert ours[0] == pytest.approx(expected[0], rel=tolerance, abs=1e-6)
    assert_allclose(ours[1], expected[1], rtol=0, atol=tolerance * np.abs(expected[1]).max() + 1e-7)


@given(SEEDS, st.integers(2, 400), st.integers(1, 6), st.sampled_from([1e-4, 1, 40]), st.sampled_from([0, 1e-7, 1]))
def test_the_gradient_by_definition(seed, n, d, size, jitter):
    """Some places coincide or nearly so, which takes the tree below the depth of its keys."""
    rng, shares = np.random.default_rng(seed), some_shares(n, seed)
    places = (size * (blobs(n, d, seed=seed)[rng.integers(n, size=n)] + jitter * rng.normal(size=(n, d)))).astype("f")
    padded = np.pad(shares, [(0, 0), (0, -n % 16)]).astype(np.float32)
    assert_same_gradient(
        ExactDescent(places, entr(shares).sum(), padded).gradient(), by_definition(shares, places), 2e-5
    )
    if d <= 3:
        assert_same_gradient(by_tree(shares, places, 0), by_definition(shares, places), 2e-5)


def some_gradients():
    shares, starts = some_shares(400), [blobs(400, d).astype(np.float32) for d in (1, 2, 3)]
    exact = [ExactDescent(places, entr(shares).sum(), shares.astype(np.float32)).gradient() for places in starts]
    return exact + [by_tree(shares, places, 0.5) for places in starts]


@pytest.mark.parametrize("instruction_set", [name for name in supported() if name != active()])
def test_instruction_sets_agree_on_the_gradient(instruction_set):
    for ours, theirs in zip(some_gradients(), in_new_process(some_gradients, COVEY_SIMD=instruction_set), strict=True):
        assert_same_gradient(ours, theirs, 2e-5)


def test_the_gradient_is_the_divergences_derivative():
    shares, places, direction = some_shares(50), blobs(50, 2), blobs(50, 2, seed=1)
    above, below = (by_definition(shares, places + step * direction)[0] for step in (1e-6, -1e-6))
    assert (by_tree(shares, places, 0)[1] * direction).sum() == pytest.approx((above - below) / 2e-6, rel=1e-4)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("angle", [0.2, 0.5, 1])
def test_the_trees_gradient_is_scikit_learns(d, angle):
    shares, places = some_shares(700), blobs(700, d).astype(np.float32)
    divergence, gradient = _kl_divergence_bh(places.ravel(), sp.csr_array(shares), max(d - 1, 1), 700, d, angle)
    assert_same_gradient(by_tree(shares, places, angle), (divergence, gradient.reshape(700, d)), 1e-4)
    assert_same_gradient(by_tree(shares, places, angle), by_definition(shares, places), 0.4 * angle**2)


@given(awkward_data, st.floats(1.5, 10), st.booleans())
def test_shares_have_the_perplexity_asked(X, perplexity, square):
    distances = distances_in_order(X[:80], X[:80])
    others = distances + np.diag(np.full(len(distances), np.inf)) if square else distances.copy()
    share_out(distances, perplexity, square)
    ties = (others == others.min(axis=1, keepdims=True)).sum(axis=1)
    assert_allclose(distances.sum(axis=1), 1)
    assert_allclose(np.exp(entr(distances).sum(axis=1)), np.maximum(ties, perplexity), rtol=1e-8)
    assert (np.diff(np.take_along_axis(distances, others.argsort(axis=1), axis=1), axis=1) <= 1e-15).all()


@pytest.mark.parametrize(
    ("n", "options"), [(900, {}), if_thorough(300, {"method": "exact"}), if_thorough(400, {"n_components": 3})]
)
def test_maps_are_as_good_as_scikit_learns(n, options):
    X = DIGITS[:n] + np.random.default_rng(0).random((n, 64))
    ours, theirs = (kind(random_state=0, **options).fit(X) for kind in (TSNE, manifold.TSNE))
    assert ours.kl_divergence_ < 1.02 * theirs.kl_divergence_
    assert options or ours.kl_divergence_ > 0.98 * theirs.kl_divergence_
    assert trustworthiness(X, ours.embedding_) > trustworthiness(X, theirs.embedding_) - 0.003
    assert (ours.n_iter_, ours.learning_rate_, ours.embedding_.dtype) == (theirs.n_iter_, 50, np.float32)


CASES = [{}, {"metric": "manhattan"}, {"metric": "cosine", "method": "exact"}, {"n_components": 1}]
CASES += [{"init": init, "learning_rate": 1e-9} for init in ("pca", "random")]


@pytest.mark.parametrize("options", CASES, ids=str)
def test_slow_steps_follow_scikit_learns(options):
    """With so low a rate, rounding has no time to grow."""
    options = {"learning_rate": 1e-3, "max_iter": 260, "min_grad_norm": 0, "random_state": 0, "angle": 0} | options
    if "init" not in options:
        options["init"] = blobs(120, options.get("n_components", 2))
    ours, theirs = (kind(**options).fit(blobs(120, 5)) for kind in (TSNE, manifold.TSNE))
    assert_allclose(ours.embedding_, theirs.embedding_, atol=0.01 * theirs.embedding_.std())
    assert ours.kl_divergence_ == pytest.approx(theirs.kl_divergence_, rel=1e-3)


@pytest.mark.parametrize(
    "options", [{"min_grad_norm": 9}, {"min_grad_norm": 0, "n_iter_without_progress": 60}, {"max_iter": 250}], ids=str
)
def test_stopping_rules(options, capsys):
    """At this rate nothing moves, so the divergence never falls."""
    options = {"learning_rate": 1e-30, "init": blobs(50, 2).astype(np.float32)} | options
    model = TSNE(verbose=2, **options).fit(X := blobs(50, 3))
    assert capsys.readouterr().out.count("Step") == (model.n_iter_ + 1) // 50
    assert model.n_iter_ == manifold.TSNE(**options).fit(X).n_iter_ < 999


def test_given_distances_give_the_same_map():
    X, options = blobs(200, 3), {"init": "random", "random_state": 0, "max_iter": 300, "perplexity": 8}
    model, new = TSNE(**options).fit(X), X[:20] + 0.05
    search = NearestNeighbors(n_neighbors=30).fit(X)
    dense = distances_in_order(X, X), distances_in_order(new, X)
    for among, between in (
        dense,
        (kneighbors_graph(X, 30, mode="distance"), search.kneighbors_graph(new, mode="distance")),
    ):
        twin = TSNE(metric="precomputed", **options).fit(among)
        assert_identical([twin.embedding_, twin.transform(between)], [model.embedding_, model.transform(new)])
    with pytest.raises(ValueError, match="fewer than the 25 neighbours"):
        twin.fit(kneighbors_graph(X, 9, mode="distance"))


def test_units_and_offsets_change_nothing():
    X, model = np.round(blobs(150, 4) * 64) / 64, TSNE(init="random", random_state=0, max_iter=300)
    assert_identical([model.fit_transform(X + 1.7e9), model.fit_transform(X * 2.0**-99)], [model.fit_transform(X)] * 2)


def test_reordering_a_large_graph_keeps_the_rows_apart(monkeypatch):
    monkeypatch.setattr(_shares, "_FIT_IN_CACHE", 0)
    assert trustworthiness(DIGITS[:500], TSNE(max_iter=400).fit_transform(DIGITS[:500])) > 0.98


def test_a_map_without_clusters_survives_exaggeration():
    X = np.random.default_rng(0).normal(size=(1500, 30))
    places = TSNE(min_grad_norm=0, max_iter=400).fit_transform(X)
    assert len(np.unique(places, axis=0)) == len(X)
    assert trustworthiness(X, places) > 0.7


@pytest.mark.parametrize("method", ["barnes_hut", "exact"])
@pytest.mark.parametrize("init", ["pca", "random"])
@pytest.mark.parametrize("X", [np.full((60, 4), 3.0), np.eye(2), np.eye(3).repeat(50, axis=0)], ids=len)
def test_degenerate_rows(method, init, X):
    model = TSNE(perplexity=1.5, method=method, init=init, random_state=0).fit(X)
    assert np.isfinite([*model.embedding_.ravel(), model.kl_divergence_, *model.transform(X + 1).ravel()]).all()


def test_refusals():
    with pytest.raises(ValueError, match="flown apart"):
        TSNE(learning_rate=1e30).fit(blobs(99, 3))
    with pytest.raises(ValueError, match="init must have shape"):
        TSNE(init=np.ones((5, 2))).fit(blobs(99, 3))
    with pytest.raises(MemoryError, match=r"GB.*barnes_hut"):
        TSNE(method="exact").fit(np.zeros((1_000_000, 2)))


@pytest.mark.parametrize("d", [1, 2, 3])
def test_new_rows_land_among_their_kind(d):
    order = np.random.default_rng(0).permutation(len(DIGITS))
    old, new = order[:1400], order[1400:]
    model = TSNE(d, max_iter=500).fit(DIGITS[old])
    before, places = model.embedding_.copy(), model.transform(DIGITS[new])
    nearest = cdist(places, model.embedding_).argmin(axis=1)
    assert np.mean(LABELS[old][nearest] == LABELS[new]) > 0.96
    assert len(np.unique(np.vstack([before, places]), axis=0)) > 0.99 * len(DIGITS)
    assert_array_equal(model.transform(DIGITS[old]), before)
    assert_array_equal(np.vstack([model.transform(DIGITS[[i]]) for i in new[:20]]), places[:20])


def trustworthiness_by_definition(distances, places, k):
    n, own = len(places), np.diag(np.full(len(places), np.inf))
    ranks = 1 + np.argsort(np.argsort(distances + own, axis=1, kind="stable"), axis=1)
    chosen = np.argsort(distances_in_order(places, places) + own, axis=1, kind="stable")[:, :k]
    return 1 - 2 * np.maximum(np.take_along_axis(ranks, chosen, axis=1) - k, 0).sum() / (n * k * (2 * n - 3 * k - 1))


@given(awkward_data, st.integers(1, 70))
def test_trustworthiness_by_definition(X, k):
    k, distances = min(k, (len(X) - 1) // 2), distances_in_order(X, X, "chebyshev")
    expected = trustworthiness_by_definition(distances, X[:, :2], k)
    assert trustworthiness(X, X[:, :2], n_neighbors=k, metric="chebyshev") == expected
    assert trustworthiness(distances, X[:, :2], n_neighbors=k, metric="precomputed") == expected


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "correlation", "seuclidean", lambda a, b: np.abs(a - b).max()]
)
def test_trustworthiness_is_scikit_learns(metric):
    X = blobs(150, 40)
    assert trustworthiness(X, X[:, :3], metric=metric) == pytest.approx(
        manifold.trustworthiness(X, X[:, :3], metric=metric)
    )


@pytest.mark.parametrize("copies", [1, 3])
def test_trustworthiness_of_wide_rows(copies):
    X, places = np.tile(blobs(300 // copies, 130), (copies, 1)), blobs(300, 2)
    assert trustworthiness(X, places) == trustworthiness_by_definition(distances_in_order(X, X), places, 5)


@pytest.mark.parametrize("X", [blobs(6000, 5), documents(6000, 300)], ids=["dense", "sparse"])
def test_trustworthiness_holds_no_matrix(X):
    assert peak_bytes(lambda: trustworthiness(X, blobs(6000, 2))) < 6000**2
