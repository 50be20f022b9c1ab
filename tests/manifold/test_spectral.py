"""The eigen-solver against LAPACK, and spectral embedding and clustering against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
import sklearn.manifold
from helpers import SEEDS, assert_equal_to_rounding, blobs, dense
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from covey._linalg.eigen import leading_eigenpairs
from covey._linalg.inverse import eigenpairs_near_zero
from covey.cluster import SpectralClustering, spectral_clustering
from covey.manifold import SpectralEmbedding, spectral_embedding
from covey.neighbors import kneighbors_graph

SPECTRA = {
    "spread": lambda n: np.linspace(1, -1, n),
    "repeated": lambda n: np.r_[np.ones(9), np.linspace(0.9, 0, n - 9)],
    "close": lambda n: np.r_[1 - 1e-11 * np.arange(4), 0.99 - 1e-7 * np.arange(5), np.linspace(0.9, 0, n - 9)],
    "low rank": lambda n: np.r_[3, 2, np.zeros(n - 2)],
    "steep": lambda n: 0.03 ** np.arange(n).clip(0, 100),
    "zero": np.zeros,
}


@given(
    spectrum=st.sampled_from(list(SPECTRA)),
    k=st.integers(1, 12),
    size=st.sampled_from([2, 4, 12]),
    scale=st.sampled_from([1, 1e-200, 1e200]),
    seed=SEEDS,
)
def test_leading_eigenpairs(spectrum, k, size, scale, seed):
    values, axes = SPECTRA[spectrum](210) * scale, np.linalg.qr(np.random.default_rng(seed).normal(size=(210, 210)))[0]
    matrix = axes * values @ axes.T
    found = leading_eigenpairs(lambda block: block @ matrix, 210, k, tol=1e-12, most_rows=20_000, size=size)
    assert found.converged
    assert_allclose(found.values, values[:k], rtol=0, atol=1e-10 * scale)
    assert_allclose(found.vectors @ found.vectors.T, np.eye(k), atol=1e-12)
    assert_allclose(found.vectors @ matrix, found.values[:, None] * found.vectors, rtol=0, atol=1e-11 * scale)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("offset", [0, -0.05])
def test_eigenpairs_near_zero(form, offset):
    matrix = sp.diags([-1.0, 2 + offset, -1], [-1, 0, 1], (400, 400)).toarray()
    values = np.linalg.eigvalsh(matrix)
    found = eigenpairs_near_zero(form(matrix), 5, shift=1e-6, tol=1e-10)
    assert_allclose(found.values, values[np.argsort(np.abs(values))[:5]], rtol=1e-8)


@pytest.mark.parametrize("offset", [0.1, -3])
def test_eigenpairs_near_zero_of_a_sparse_matrix_whose_factor_is_full(offset):
    links = np.random.default_rng(0).random((400, 400)) < 0.03
    links = (links | links.T).astype(float)
    matrix = np.diag(links.sum(axis=1) + offset) - links
    values = np.linalg.eigvalsh(matrix)
    found = eigenpairs_near_zero(sp.csr_array(matrix), 5, shift=1e-6, tol=1e-10)
    assert_allclose(found.values, values[np.argsort(np.abs(values))[:5]], rtol=1e-8)


def assert_embeds(graph, k, normed=True):
    """Each column solves the eigenproblem of the definition, for the least eigenvalues."""
    vectors, weights = (
        spectral_embedding(graph, n_components=k, drop_first=False, norm_laplacian=normed),
        dense(graph).copy(),
    )
    np.fill_diagonal(weights, 0)
    degrees = weights.sum(axis=1)
    roots = np.sqrt(degrees) if normed else np.ones(len(weights))
    laplacian, units = (np.diag(degrees) - weights) / roots / roots[:, None], vectors * roots[:, None]
    assert_allclose(units.T @ units, np.eye(k), atol=1e-8)
    assert_allclose(laplacian @ units, units * np.linalg.eigvalsh(laplacian)[:k], atol=1e-8 * laplacian.max())


def graph_of(kind, n):
    if kind == "ring":
        return sp.csr_array(np.roll(np.eye(n), 1, 0) + np.roll(np.eye(n), 1, 1))
    X = blobs(n, 12 if "wide" in kind else 2, 5, spread=40 if "parts" in kind else 1)
    if "rbf" in kind:
        return np.exp(-cdist(X, X, "sqeuclidean") * (20 if "sharp" in kind else 0.2))
    graph = kneighbors_graph(X, 8)
    return graph + graph.T


@pytest.mark.filterwarnings("ignore:The graph is not connected")
@pytest.mark.parametrize("kind", ["ring", "plane", "wide", "parts", "wide parts", "rbf", "rbf parts", "rbf sharp"])
@pytest.mark.parametrize(("n", "k", "normed"), [(60, 4, True), (700, 3, True), (700, 9, True), (500, 6, False)])
def test_the_embedding_solves_the_eigenproblem(kind, n, k, normed):
    assert_embeds(graph_of(kind, n), k, normed)


@pytest.mark.parametrize("normed", [True, False])
def test_many_eigenvalues_far_from_zero_and_close_together(normed):
    X = blobs(500, 3)
    squares = cdist(X, X, "sqeuclidean")
    assert_embeds(np.exp(-squares / squares.mean()), 20, normed)


@pytest.mark.parametrize("n", [90, 600])
@pytest.mark.parametrize(
    "options",
    [{}, {"n_neighbors": 12, "n_components": 5}, {"affinity": "rbf"}, {"affinity": lambda X: 1 / (1 + cdist(X, X))}],
)
def test_same_embedding_as_scikit_learn(n, options):
    X = blobs(n, 3, spread=1)
    ours, theirs = (
        cls(random_state=0, **options).fit(X) for cls in (SpectralEmbedding, sklearn.manifold.SpectralEmbedding)
    )
    assert type(ours.affinity_matrix_) is type(theirs.affinity_matrix_)
    assert_equal_to_rounding(
        [dense(ours.affinity_matrix_), ours.embedding_], [dense(theirs.affinity_matrix_), theirs.embedding_], 1e-8
    )


def assert_as_scikit_learn(X, **options):
    ours, theirs = (
        c(4, random_state=0, **options).fit(X) for c in (SpectralClustering, sklearn.cluster.SpectralClustering)
    )
    assert_allclose(dense(ours.affinity_matrix_), dense(theirs.affinity_matrix_), rtol=1e-9, atol=1e-12)
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)


@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
@pytest.mark.parametrize("affinity", ["rbf", "nearest_neighbors"])
@pytest.mark.parametrize("n", [100, 500])
def test_same_labels_as_scikit_learn(assign_labels, affinity, n):
    assert_as_scikit_learn(blobs(n, 3, spread=1), affinity=affinity, gamma=0.3, assign_labels=assign_labels)


@pytest.mark.parametrize(
    "options",
    [
        *({"affinity": name} for name in ("laplacian", "linear", "cosine", "poly", "polynomial", "chi2")),
        {"affinity": "sigmoid", "gamma": 0.01, "coef0": 0},
        {"affinity": "poly", "degree": 2.5},
        {"affinity": lambda a, b, scale: scale / (1 + np.abs(a - b).sum()), "kernel_params": {"scale": 2}},
        {"eigen_solver": "lobpcg", "eigen_tol": 1e-9, "n_components": 3},
    ],
)
def test_affinities(options):
    assert_as_scikit_learn(np.abs(blobs(230, 6, spread=1)), **{"gamma": 0.3} | options)


def test_given_graphs_and_sparse_rows():
    X = blobs(300, 3, spread=1)
    for graph in graph_of("rbf", 300), sp.coo_array(graph_of("wide", 300)):
        assert_as_scikit_learn(graph, affinity="precomputed")
        assert_array_equal(
            *(
                f(graph, n_clusters=3, random_state=0)
                for f in (spectral_clustering, sklearn.cluster.spectral_clustering)
            )
        )
    assert_as_scikit_learn(
        kneighbors_graph(X, 20, mode="distance", include_self=True), affinity="precomputed_nearest_neighbors"
    )
    assert_as_scikit_learn(sp.csr_array(X), gamma=0.3)


@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
@pytest.mark.parametrize("affinity", ["rbf", "nearest_neighbors"])
@pytest.mark.parametrize("d", [2, 30])
def test_separate_parts_are_the_clusters(assign_labels, affinity, d):
    parts = np.repeat(np.arange(12), np.arange(20, 140, 10))
    X = np.random.default_rng(0).normal(size=(len(parts), d)) / d**0.5 + 100 * parts[:, None] + 1.7e9
    with pytest.warns(UserWarning, match="not connected"):
        labels = SpectralClustering(12, affinity=affinity, assign_labels=assign_labels, random_state=0).fit_predict(X)
    assert adjusted_rand_score(labels, parts) == 1


def test_a_weakly_linked_row_lies_with_its_neighbours():
    X = np.r_[blobs(400, 2, 1, spread=0) * 0.5 + np.repeat([[0, 0], [3, 0]], 200, axis=0), [[19, 0]]]
    places = SpectralEmbedding(1, affinity="rbf", gamma=1).fit_transform(X)[:, 0]
    assert places[-1] == pytest.approx(places[X[:-1, 0].argmax()], rel=0.05)


def test_lopsided_affinities_are_averaged():
    graph = graph_of("rbf", 300)
    for form in np.array, sp.csr_array:
        with pytest.warns(UserWarning, match="not symmetric"):
            assert_allclose(spectral_embedding(form(2 * np.triu(graph))), spectral_embedding(graph), atol=1e-9)


def test_what_cannot_work_is_refused():
    with pytest.raises(MemoryError, match=r"GB.*nearest_neighbors"):
        SpectralClustering().fit(np.zeros((10**6, 2)))
    with pytest.raises(MemoryError, match="GB"):
        SpectralEmbedding().fit(np.zeros((10**6, 2)))
    for model, cause in [
        (SpectralClustering(affinity="additive_chi2"), "not negative"),
        (SpectralClustering(affinity="precomputed"), "square"),
        (SpectralEmbedding(40), "too few"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(np.abs(blobs(30, 2)))
    with pytest.raises(ValueError, match="too large"):
        SpectralClustering().fit(blobs(30, 2) * 1e200)
