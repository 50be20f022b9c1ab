"""Locally linear embedding, Isomap and classical scaling."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import SEEDS, assert_equal_to_rounding, awkward_data, blobs, distances_in_order, documents
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn import manifold
from sklearn.datasets import make_swiss_roll

from covey.decomposition import PCA
from covey.manifold import ClassicalMDS, Isomap, LocallyLinearEmbedding
from covey.manifold._geodesics import all_path_lengths
from covey.neighbors import kneighbors_graph

METHODS = ["standard", "modified", "hessian", "ltsa"]
ROLL, TURNS = make_swiss_roll(1500, noise=0.05, random_state=0)
split_graphs = pytest.mark.filterwarnings("ignore:.*(connected components|sparsity structure)")


@pytest.mark.parametrize(
    "model", [*(LocallyLinearEmbedding(n_neighbors=12, method=m) for m in METHODS), Isomap(n_neighbors=10)], ids=repr
)
def test_a_swiss_roll_is_unrolled(model):
    assert abs(spearmanr(model.fit_transform(ROLL[:1300])[:, 0], TURNS[:1300]).statistic) > 0.99
    assert abs(spearmanr(model.transform(ROLL[1300:])[:, 0], TURNS[1300:]).statistic) > 0.99


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n", "d"), [(150, 3), (500, 3), (300, 20)])
def test_each_variant_gives_scikit_learns_embedding_but_for_signs(method, n, d):
    rng = np.random.default_rng(0)
    X = ROLL[: n + 30] @ rng.normal(size=(3, d)) + 0.1 * rng.normal(size=(n + 30, d))
    options = {"n_neighbors": 14, "method": method, "eigen_solver": "dense"}
    ours, theirs = (kind(**options).fit(X[:n]) for kind in (LocallyLinearEmbedding, manifold.LocallyLinearEmbedding))
    signs = np.sign((ours.embedding_ * theirs.embedding_).sum(axis=0))
    assert_allclose(ours.embedding_ * signs, theirs.embedding_, atol=1e-6)
    assert_allclose(ours.transform(X[n:]) * signs, theirs.transform(X[n:]), atol=1e-6)
    assert_allclose(ours.reconstruction_error_, theirs.reconstruction_error_, rtol=1e-5)


def test_a_repeated_row_is_not_its_own_neighbour():
    X, k = ROLL[np.random.default_rng(0).integers(260, size=400)], 14
    model, errors = LocallyLinearEmbedding(n_neighbors=k).fit(X), np.eye(400)
    for i, distances in enumerate(cdist(X, X) + np.diag(np.full(400, np.inf))):
        near = np.argsort(distances, kind="stable")[:k]
        gram = (X[near] - X[i]) @ (X[near] - X[i]).T
        weights = np.linalg.solve(gram + 1e-3 * gram.trace() * np.eye(k), np.ones(k))
        errors[i, near] = -weights / weights.sum()
    least = np.linalg.svd(errors)[2][[-2, -3]]
    assert_allclose(np.abs(least @ model.embedding_), np.eye(2), atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("change", [lambda X: X + 1.7e9, lambda X: X * 2.0**-200])
def test_offsets_and_units_change_nothing(method, change):
    X, model = np.round(ROLL[:400] * 1024) / 1024, LocallyLinearEmbedding(n_neighbors=12, method=method)
    assert_array_equal(model.fit_transform(change(X)), model.fit_transform(X))


@pytest.mark.parametrize("n", [100, 900])
def test_a_row_that_is_nobodys_neighbour_does_not_take_over_the_tangent_embedding(n):
    sheet = np.random.default_rng(0).random((n, 2))
    sheet[0] = 1.6
    X = np.column_stack([sheet, sheet.sum(axis=1)])
    places = LocallyLinearEmbedding(n_neighbors=9, method="ltsa", reg=1e-9).fit_transform(X)
    affine = np.column_stack([sheet, np.ones(n)])
    assert_allclose(affine @ np.linalg.lstsq(affine, places)[0], places, atol=1e-5)


@pytest.mark.filterwarnings("ignore:The embedding is not unique")
@given(awkward_data, st.sampled_from(METHODS))
def test_awkward_rows_get_a_unit_embedding(X, method):
    model = LocallyLinearEmbedding(n_neighbors=8, n_components=min(2, X.shape[1]), method=method).fit(X)
    assert_allclose(np.linalg.norm(model.embedding_, axis=0), 1)
    assert np.isfinite(model.transform(X)).all()


def test_weights_that_are_not_fixed_are_refused():
    with pytest.raises(np.linalg.LinAlgError, match="Raise reg"):
        LocallyLinearEmbedding(n_neighbors=12, reg=0).fit(ROLL)


def all_about(model, X, new):
    calls = [model.fit_transform(X), model.dist_matrix_, model.kernel_pca_.eigenvalues_]
    return [*calls, model.transform(new), model.reconstruction_error()]


ISOMAPS = [{}, {"n_neighbors": 2}, {"n_neighbors": None, "radius": 5.0}, {"n_neighbors": 9, "n_components": 11}]
ISOMAPS += [{"p": 3}, {"metric": "chebyshev"}, {"metric": "canberra"}, {"p": 1, "n_neighbors": 3}]


@split_graphs
@pytest.mark.parametrize("options", ISOMAPS, ids=str)
@pytest.mark.parametrize("n", [90, 600])
def test_isomap_gives_scikit_learns_numbers(options, n):
    ours, theirs = (all_about(kind(**options), ROLL[:n], ROLL[:40] + 0.1) for kind in (Isomap, manifold.Isomap))
    assert_equal_to_rounding(ours, theirs, 1e-8)


@split_graphs
def test_isomap_of_sparse_rows_a_callable_and_given_distances():
    X, words = ROLL[:120], documents(300, 40)
    cases = [
        ({}, words[:270], words[270:]),
        ({"metric": lambda a, b: np.abs(a - b).max(), "n_neighbors": 2}, X, X + 0.1),
    ]
    cases += [({"metric": "precomputed", "n_neighbors": 2}, cdist(X, X), cdist(X + 0.1, X))]
    for options, rows, new in cases:
        assert_equal_to_rounding(*(all_about(kind(**options), rows, new) for kind in (Isomap, manifold.Isomap)), 1e-7)


@given(SEEDS, st.integers(2, 200), st.integers(0, 5), st.sampled_from([0, 1, 12]))
def test_path_lengths_are_dijkstras_to_the_bit(seed, n, extra, unevenness):
    rng = np.random.default_rng(seed)
    sources = np.concatenate([np.arange(1, n), rng.integers(n, size=extra * n)])
    targets = np.concatenate(
        [rng.integers(0, np.arange(1, n)) if seed % 2 else range(n - 1), rng.integers(n, size=extra * n)]
    )
    graph = sp.csr_array((rng.random(len(sources)) ** unevenness, (sources, targets)), (n, n))
    graph = (graph + graph.T).tocsr()
    assert_array_equal(all_path_lengths(graph, np.float64), dijkstra(graph))


@split_graphs
@given(awkward_data)
def test_with_all_rows_as_neighbours_paths_are_straight(X):
    X = X[:60]
    paths = Isomap(n_neighbors=len(X) - 1, n_components=1).fit(X).dist_matrix_
    assert_allclose(paths, distances_in_order(X, X), rtol=1e-6 if X.dtype == np.float32 else 1e-12)


def test_isomap_warnings_and_refusals():
    X = blobs(60, 2, centres=2, spread=99)
    with pytest.warns(UserWarning, match="2 parts"):
        model = Isomap(n_neighbors=None, radius=9).fit(X)
    with pytest.raises(ValueError, match="Row 1 of X has no fitted row within"):
        model.transform([X[0], [1e5, 1e5]])
    with pytest.raises(RuntimeError, match="sparse distances cannot join"):
        Isomap(metric="precomputed").fit(kneighbors_graph(X, 6, mode="distance"))
    with pytest.raises(MemoryError, match=r"GB.*Fit a sample"):
        Isomap().fit(np.zeros((1_000_000, 1)))
    model.dist_matrix_ = model.dist_matrix_[1:]
    with pytest.raises(ValueError, match="dist_matrix_"):
        model.transform(X)


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "manhattan", "seuclidean", "precomputed", lambda a, b: np.abs(a - b).sum()]
)
@pytest.mark.parametrize("n", [40, 600])
def test_classical_scaling_gives_scikit_learns_numbers(metric, n):
    X = blobs(n // 4 if callable(metric) else n, 5)
    X = cdist(X, X) if metric == "precomputed" else X
    models = (kind(3, metric=metric).fit(X) for kind in (ClassicalMDS, manifold.ClassicalMDS))
    assert_equal_to_rounding(*([m.embedding_, m.eigenvalues_, m.dissimilarity_matrix_] for m in models), 1e-7)


def test_classical_scaling_far_from_zero_is_pca():
    X = blobs(400, 4) + 1.7e9
    assert_allclose(np.abs(ClassicalMDS().fit_transform(X)), np.abs(PCA(2).fit_transform(X)), atol=1e-6)


def test_dimensions_that_the_distances_lack_are_zero():
    model = ClassicalMDS(4, metric="precomputed").fit([[0, 1, 1, 3], [1, 0, 1, 1], [1, 1, 0, 1], [3, 1, 1, 0]])
    assert model.eigenvalues_[-1] < 0
    assert not model.embedding_[:, -1].any()
