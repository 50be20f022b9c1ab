"""Kernel PCA against the eigenpairs of the centred matrix, and against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import SEEDS, assert_equal_to_rounding, assert_identical, blobs, documents, peak_bytes, squared_distances
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.metrics.pairwise import rbf_kernel

from covey._linalg import symmetric
from covey.decomposition import PCA, KernelPCA

KERNELS = [{"kernel": name} for name in ("linear", "rbf", "poly", "cosine")]
KERNELS += [{"kernel": "sigmoid", "gamma": 0.004, "coef0": 0.1}, {"kernel": "poly", "degree": 1.5, "coef0": 60}]


def all_about(model, X, new):
    calls = [model.fit_transform(X), model.eigenvalues_, model.eigenvectors_, model.gamma_, model.transform(new)]
    if model.fit_inverse_transform:
        calls += [model.dual_coef_, model.X_transformed_fit_, model.inverse_transform(calls[-1])]
    return calls


def assert_as_scikit_learn(X, new, k, **options):
    ours, theirs = (all_about(kind(k, **options), X, new) for kind in (KernelPCA, decomposition.KernelPCA))
    assert_equal_to_rounding(ours, theirs, 1e-8)


@pytest.mark.parametrize("options", KERNELS, ids=str)
@pytest.mark.parametrize(("n", "solver"), [(70, "auto"), (1100, "arpack"), (600, "randomized")])
def test_each_kernel_gives_scikit_learns_numbers(options, n, solver):
    X = blobs(n + 40, 9)
    assert_as_scikit_learn(X[:n], X[n:], 4, eigen_solver=solver, random_state=0, **options)


@pytest.mark.parametrize("options", KERNELS[:4], ids=str)
def test_wide_rows_meet_each_pair_once(options):
    X = blobs(740, 150) / 3
    assert_as_scikit_learn(X[:700], X[700:], 4, **options)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("kind", ["about zero", "far from zero", "faint components", "tiny", "one far row"])
def test_wide_float32_rows_give_the_answer_of_their_copy(kernel, kind):
    """Their products are in float32 only where that costs no digits."""
    X, gamma = blobs(700, 150) / 3, 1 / 150
    X[:, 0] *= 3000 if kind == "faint components" else 1
    X[5] *= 30 if kind == "one far row" else 1
    X = {"far from zero": X + 300, "tiny": X * 1e-22}.get(kind, X).astype(np.float32)
    gamma *= {"faint components": 1e-8, "tiny": 1e44}.get(kind, 1)
    ours, exact = (all_about(KernelPCA(4, kernel=kernel, gamma=gamma), x[:600], x[600:]) for x in (X, X.astype(float)))
    for found, expected in zip(ours, exact, strict=True):
        assert (np.abs(found - expected) <= 3e-6 * np.abs(np.atleast_2d(expected)).max(axis=0)).all()


@pytest.mark.parametrize("options", KERNELS[:4], ids=str)
def test_the_learned_inverse(options):
    X = blobs(300, 9) / 4
    assert_as_scikit_learn(X[:260], X[260:], 5, fit_inverse_transform=True, alpha=0.1, **options)


@pytest.mark.parametrize("options", KERNELS, ids=str)
def test_sparse_rows_and_dense_ones_mix(options):
    X = documents(640, 200)
    assert_as_scikit_learn(X[:600], X[600:], 3, **options)
    assert_as_scikit_learn(X[:600], X[600:].toarray(), 3, **options)
    assert_as_scikit_learn(X[:600].toarray(), X[600:], 3, **options)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda K: K[::-1].copy()[::-1]])
def test_precomputed(form):
    X = blobs(740, 5)
    assert_as_scikit_learn(form(rbf_kernel(X[:700])), form(rbf_kernel(X[700:], X[:700])), 4, kernel="precomputed")


def test_a_callable():
    X, options = blobs(60, 3), {"kernel_params": {"width": 9}}
    assert_as_scikit_learn(
        X[:50], X[50:], 3, kernel=lambda a, b, width: np.exp(-np.abs(a - b).sum() / width), **options
    )


@pytest.mark.parametrize(("k", "drop", "kept"), [(None, False, 3), (7, False, 7), (7, True, 3), (999, False, 50)])
@pytest.mark.parametrize("options", [{}, {"kernel": "poly", "degree": 1}])
def test_components_without_variance(k, drop, kept, options):
    model = KernelPCA(k, remove_zero_eig=drop, **options).fit(X := blobs(50, 3))
    assert (model.eigenvalues_ > 0).tolist() == [True] * 3 + [False] * (kept - 3)
    assert_allclose(model.eigenvectors_.T @ model.eigenvectors_, np.eye(kept), atol=1e-12)
    assert_allclose(model.transform(X), model.eigenvectors_ * np.sqrt(model.eigenvalues_), atol=1e-11)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_an_offset_changes_nothing(kernel, form):
    X = np.round(blobs(400, 4) * 64) / 64
    far, near = (KernelPCA(3, kernel=kernel).fit(form(rows)).transform(form(rows)) for rows in (X + 1.7e9, X))
    assert_allclose(far, near, atol=1e-6)


def test_the_linear_kernel_is_pca_in_linear_memory():
    X = blobs(50_000, 6)
    assert peak_bytes(lambda: KernelPCA().fit(X)) < 8 * X.nbytes
    assert_allclose(np.abs(KernelPCA().fit_transform(X)), np.abs(PCA().fit_transform(X)), atol=1e-10)


@settings(max_examples=25)
@given(SEEDS, st.integers(2, 1300), st.integers(1, 12), st.sampled_from([1e-6, 0.03, 1, 1e3]), st.booleans())
def test_eigenpairs_by_definition(seed, n, k, gamma, repeated):
    """A tiny gamma gives a matrix of nearly ones, and a huge one the identity."""
    X = blobs(n, 3, seed=seed)[np.arange(n) % (5 if repeated else n)]
    model, K = KernelPCA(k, kernel="rbf", gamma=gamma).fit(X), np.exp(-gamma * ((X[:, None] - X) ** 2).sum(axis=2))
    K -= K.mean(axis=0)
    K -= K.mean(axis=1, keepdims=True)
    values, slack = np.linalg.eigvalsh(K)[::-1][:k], 1e-10 * model.eigenvalues_[0] + 1e-14 * n
    assert_allclose(model.eigenvalues_, values, rtol=0, atol=slack)
    assert_allclose(K @ model.eigenvectors_, model.eigenvectors_ * values, rtol=0, atol=slack)


@pytest.mark.parametrize("limit", [0, 3e7])
def test_a_matrix_that_does_not_fit_is_computed_for_each_product(limit, monkeypatch):
    X, model = blobs(3000, 4), KernelPCA(2, kernel="rbf", gamma=0.02)
    expected = model.fit_transform(X)
    monkeypatch.setattr(symmetric, "memory_limit", lambda: limit)
    assert peak_bytes(lambda: model.fit(X)) < 3.1 * 3000**2
    assert_identical([model.fit_transform(X)], [expected])


def test_refusals():
    with pytest.raises(MemoryError, match=r"GB.*fewer n_components"):
        KernelPCA(kernel="rbf").fit(np.zeros((2_000_000, 1)))
    with pytest.raises(ValueError, match="not positive semi-definite"):
        KernelPCA(kernel="sigmoid", gamma=1).fit(blobs(40, 3))
    with pytest.raises(ValueError, match="NaN, infinity"):
        KernelPCA(2, kernel="poly", degree=0.5).fit(blobs(40, 3))
    with pytest.raises(ValueError, match="square"):
        KernelPCA(kernel="precomputed").fit(blobs(40, 3))


@pytest.mark.parametrize(
    "options", [{"kernel": "rbf", "gamma": 0.05}, {"kernel": "rbf", "gamma": 1e-6}, {"kernel": "poly"}]
)
def test_a_kernel_of_low_rank_gives_the_eigenpairs_of_the_definition(options):
    X = blobs(400, 2)
    model = KernelPCA(**options).fit(X)
    kernel = np.exp(-options["gamma"] * squared_distances(X, X)) if "gamma" in options else (X @ X.T / 2 + 1) ** 3
    size, centring = kernel.max(), np.eye(400) - 1 / 400
    kernel, values, vectors = centring @ kernel @ centring, model.eigenvalues_, model.eigenvectors_
    assert len(values) < 200
    assert_allclose(values, np.linalg.eigvalsh(kernel)[::-1][: len(values)], rtol=1e-12, atol=400 * 2.0**-48 * size)
    assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-12)
    assert_allclose(vectors * values @ vectors.T, kernel, atol=1e-12 * max(values[0], size))


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
def test_a_few_wide_rows_get_the_places_that_they_get_among_many(kernel):
    X = blobs(300, 70)
    model = KernelPCA(3, kernel=kernel, gamma=0.001).fit(X)
    assert_allclose(model.transform(X[:5] + 1), model.transform(X + 1)[:5], rtol=1e-10)
