"""PCA against a centred float64 SVD, and against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import (
    SEEDS,
    assert_equal_to_rounding,
    assert_identical,
    awkward_data,
    blobs,
    documents,
    if_thorough,
    peak_bytes,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn import decomposition
from sklearn.datasets import load_iris
from threadpoolctl import threadpool_limits

from covey._core._rows import Rows
from covey._core.validation import check_rows
from covey._linalg._gram import centred_products
from covey._linalg._products import multiply
from covey._linalg._sparse_gram import sparse_products
from covey._linalg.centred import Centred, mean_and_gram
from covey.decomposition import PCA

SOLVERS = ["auto", "full", "covariance_eigh", "arpack", "randomized"]
ATTRIBUTES = ["components_", "mean_", "explained_variance_", "explained_variance_ratio_", "singular_values_"]
ATTRIBUTES += ["noise_variance_", "n_components_", "n_samples_"]
SMALL_SHAPES = [(40, 7), (3000, 33), (30, 70), (520, 300)]
LARGE_SHAPES = [(2500, 230), (260, 900), (800, 600)]


def tilted(n, d, seed=0, decay=0.9):
    rng, rank = np.random.default_rng(seed), min(n, d)
    axes = np.linalg.qr(rng.normal(size=(d, rank)))[0].T
    return rng.normal(size=(n, rank)) * (0.02 + decay ** np.arange(rank)) @ axes + rng.normal(size=d)


def by_definition(X):
    """The variances and the axes. Taking the first row away first is exact where the rows are far from zero."""
    X = X.astype(float) - X[0]
    _, values, axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    return values**2 / (len(X) - 1), axes


def all_about(model, X):
    calls = [model.fit_transform(X), *(getattr(model, name) for name in ATTRIBUTES), model.transform(X[::3])]
    calls += [model.inverse_transform(calls[-1]), model.get_covariance()]
    return [*calls, model.get_precision(), *([] if sp.issparse(X) else [model.score_samples(X), model.score(X)])]


def test_iris():
    assert_allclose(PCA(2).fit(load_iris().data).explained_variance_ratio_, [0.92461872, 0.05306648], atol=5e-9)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("shape", "whiten"),
    [(shape, False) for shape in SMALL_SHAPES + LARGE_SHAPES]
    + [(shape, True) for shape in SMALL_SHAPES]
    + [if_thorough(shape, True) for shape in LARGE_SHAPES],
)
def test_each_solver_gives_scikit_learns_numbers(solver, shape, whiten):
    X, options = tilted(*shape), {"svd_solver": solver, "whiten": whiten, "random_state": 3}
    assert_equal_to_rounding(all_about(PCA(5, **options), X), all_about(decomposition.PCA(5, **options), X), 1e-9)


@pytest.mark.parametrize("options", [{"iterated_power": 0}, {"iterated_power": 1, "n_oversamples": 1}, {}])
@pytest.mark.parametrize("shape", [(700, 450), (450, 700)])
def test_a_rough_sketch_is_scikit_learns_too(options, shape):
    X, streams = tilted(*shape, decay=0.999), [np.random.RandomState(0), np.random.RandomState(0)]
    ours, theirs = (
        kind(4, random_state=s, **options) for kind, s in zip([PCA, decomposition.PCA], streams, strict=True)
    )
    assert_equal_to_rounding(all_about(ours, X), all_about(theirs, X), 1e-9)
    assert streams[0].random() == streams[1].random()


@pytest.mark.parametrize("wanted", [None, 0.3, 0.9, 0.999999, "mle"])
@pytest.mark.parametrize("shape", [(60, 12), (1500, 110)])
def test_ways_to_give_the_count(wanted, shape):
    X = tilted(*shape, decay=0.6)
    assert_equal_to_rounding(all_about(PCA(wanted), X), all_about(decomposition.PCA(wanted), X), 1e-7)


def test_no_components_leave_a_round_gaussian():
    X = tilted(60, 4)
    assert PCA(0).fit_transform(X).shape == (60, 0)
    assert PCA(0).fit(X).score(X) == pytest.approx(decomposition.PCA(0).fit(X).score(X), rel=1e-12)


@given(SEEDS, st.integers(2, 14), st.sampled_from([0.2, 0.7, 0.95]))
def test_the_likeliest_count_is_scikit_learns_in_any_unit(seed, d, decay):
    X = tilted(80, d, seed, decay)
    expected = decomposition.PCA("mle").fit(X).n_components_
    assert [PCA("mle").fit(X * unit).n_components_ for unit in (1, 1e-12)] == [expected] * 2


@pytest.mark.parametrize("solver", ["arpack", "covariance_eigh"])
@pytest.mark.parametrize("shape", [(900, 300), (300, 900), (50, 400)])
def test_sparse_rows(solver, shape):
    X = documents(*shape)
    ours, theirs = (kind(6, svd_solver=solver) for kind in (PCA, decomposition.PCA))
    assert_equal_to_rounding(all_about(ours, X), all_about(theirs, X), 1e-8)


@pytest.mark.parametrize(("shape", "k"), [((1200, 2000), 5), ((1200, 2500), 5), ((2500, 1500), 42)])
def test_a_few_axes_of_many_sparse_columns(shape, k):
    X = documents(*shape)
    assert_equal_to_rounding(all_about(PCA(k), X), all_about(decomposition.PCA(k), X), 1e-8)


@pytest.mark.parametrize("d", [20, 400])
def test_a_sparse_column_of_timestamps(d):
    X = documents(900, d).toarray()
    X[:, 3] = 1.7e9 + np.random.default_rng(0).integers(0, 4, 900) / 8
    model, (variances, axes) = PCA(3), by_definition(X)
    places = model.fit_transform(sp.csr_array(X))
    assert_allclose(model.explained_variance_, variances[:3], rtol=1e-10)
    assert_allclose(np.abs(places), np.abs((X - model.mean_) @ axes[:3].T), atol=1e-9)


@given(awkward_data, st.sampled_from(SOLVERS[:3]), st.integers(1, 32))
def test_awkward_rows_by_definition(X, solver, k):
    k, tolerance = min(k, *X.shape), 1e-6 if X.dtype == np.float32 else 1e-11
    model, variances = PCA(k, svd_solver=solver).fit(X), by_definition(X)[0]
    assert_allclose(model.explained_variance_, variances[:k], rtol=0, atol=tolerance * variances[0])
    assert_allclose(model.components_ @ model.components_.T, np.eye(k), atol=1e3 * tolerance)
    spreads = model.transform(X).astype(float).var(axis=0, ddof=1)
    assert_allclose(spreads, variances[:k], rtol=0, atol=tolerance * variances[0])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1.7e9), (np.float32, 1e4)])
@pytest.mark.parametrize("shape", [(2000, 4), (1500, 120), (40, 120)])
def test_columns_far_from_zero(solver, dtype, offset, shape):
    X = (3 * tilted(*shape, decay=0.6) + offset).astype(dtype)
    model, (variances, axes) = PCA(2, svd_solver=solver, random_state=0).fit(X), by_definition(X)
    assert_allclose(model.explained_variance_, variances[:2], rtol=1e-6)
    assert_allclose(np.abs(model.transform(X)), np.abs((X - X[0] - (X - X[0]).mean(0, float)) @ axes[:2].T), atol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS[:3])
def test_columns_in_very_unequal_units_are_whitened(solver):
    X = tilted(600, 30, decay=0.97) * np.random.default_rng(0).permutation(np.logspace(-5, 5, 30))
    assert_allclose(np.cov(PCA(whiten=True, svd_solver=solver).fit_transform(X).T), np.eye(30), atol=1e-6)


@pytest.mark.parametrize("gap", [0, 1e-7, 1e-4])
@pytest.mark.parametrize("shape", [(12, 20), (90, 400)])
def test_wide_rows_of_which_some_nearly_repeat(shape, gap):
    X, some = tilted(*shape), shape[0] // 4
    X[:some] = X[-some:] + gap * tilted(some, shape[1], seed=1, decay=0.8)
    model, (variances, axes) = PCA().fit(X), by_definition(X)
    assert_allclose(model.explained_variance_**0.5, variances**0.5, rtol=1e-9, atol=1e-14)
    assert_allclose(model.components_ @ model.components_.T, np.eye(len(X)), rtol=0, atol=1e-9)
    rank = len(X) - 1 - some * (gap == 0)
    assert_allclose(np.abs(model.components_ @ axes.T).diagonal()[:rank], 1, rtol=1e-8)
    assert_allclose(model.inverse_transform(model.transform(X)), X, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", ["zeros", "copies"])
@pytest.mark.parametrize("rank", [7, 10])
def test_wide_rows_with_few_distinct_columns_get_orthogonal_axes(rank, kind):
    some = np.random.default_rng(0).normal(size=(12, rank))
    X = np.hstack([some, np.zeros((12, 9)) if kind == "zeros" else some])
    model = PCA().fit(X)
    assert_allclose(model.explained_variance_**0.5, by_definition(X)[0] ** 0.5, rtol=1e-12, atol=1e-14)
    assert_allclose(model.components_ @ model.components_.T, np.eye(12), rtol=0, atol=1e-12)


def test_the_full_solver_keeps_tiny_variances_of_dependent_columns():
    X = tilted(300, 6, decay=1)
    X[:, 5] = X[:, 0] + 1e-9 * X[:, 5]
    assert_allclose(PCA(svd_solver="full").fit(X).explained_variance_, by_definition(X)[0], rtol=1e-5)


@pytest.mark.parametrize(("unit", "dominant"), [(1, 1), (1e25, 1), (1e-18, 1), (1, 1e4)])
def test_large_float32_rows(unit, dominant):
    """Their products are in float32, unless those overflow, vanish or would hide the lesser axes."""
    X = tilted(14_000, 400, decay=0.8)
    X = (unit * (X + (dominant - 1) * X[:, :1]) + 50 * unit).astype(np.float32)
    ours, exact = PCA(6), PCA(6)
    with threadpool_limits(1, user_api="openmp"):
        alone = PCA(6).fit_transform(X)
    assert_identical([ours.fit_transform(X)], [alone])
    assert_equal_to_rounding([alone], [exact.fit_transform(X.astype(float))], 2e-6)
    assert_allclose(ours.singular_values_, exact.singular_values_, rtol=1e-6)
    assert_allclose(ours.components_, exact.components_, atol=1e-6)


@pytest.mark.parametrize("dominant", [1, 100, 1e5])
def test_wide_rows_of_single_precision(dominant):
    X = tilted(260, 700, decay=0.8)
    X[:, 0] *= dominant
    X = (X + 50).astype(np.float32)
    model, (variances, axes) = PCA(6, svd_solver="arpack").fit(X), by_definition(X)
    assert_allclose(model.explained_variance_, variances[:6], rtol=1e-6)
    assert_allclose(np.abs(model.components_), np.abs(axes[:6]), rtol=0, atol=1e-6)


@given(SEEDS, st.integers(1, 3000), st.integers(1, 60), st.floats(0, 1), st.sampled_from("fd"), st.integers(1, 3))
def test_products_of_sparse_columns(seed, n, d, share, dtype, threads):
    rng = np.random.default_rng(seed)
    X = (rng.integers(-9, 9, (n, d)) * (rng.random((n, d)) < share)).astype(dtype)
    with threadpool_limits(threads, user_api="openmp"):
        assert_array_equal(sparse_products(Rows(sp.csr_array(X))), X.T @ X)


@pytest.mark.parametrize("shape", [(1, 3), (9, 3), (3, 9), (700, 120)])
def test_equal_rows(shape):
    model = PCA(whiten=True).fit(X := np.full(shape, 0.1))
    assert_allclose(model.components_ @ model.components_.T, np.eye(min(shape)), atol=1e-12)
    assert not np.any([model.explained_variance_, model.explained_variance_ratio_]) and not model.transform(X).any()  # noqa: PT018


@pytest.mark.parametrize("k", [1, 3, 6])
def test_the_score_is_a_gaussian_density(k):
    X = tilted(200, 6, decay=0.1) * np.logspace(0, -3, 6)
    model = PCA(k).fit(X)
    assert_allclose(model.score_samples(X), multivariate_normal(model.mean_, model.get_covariance()).logpdf(X), 1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(300, 5), (1300, 110), (20, 110)])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e200, "too large")])
def test_bad_values_are_found_without_a_pass_of_their_own(solver, shape, value, cause):
    X = tilted(*shape)
    model = PCA(2, svd_solver=solver).fit(X)
    X[-2, 3] = value
    for call in model.fit, *([] if np.isfinite(value) else [model.transform, model.score]):
        with pytest.raises(ValueError, match=cause):
            call(X)


@pytest.mark.parametrize(("d", "solver"), [(40, "auto"), (200, "auto"), (1200, "randomized")])
def test_rows_are_not_copied(d, solver):
    X = blobs(6_000_000 // d, d)
    assert peak_bytes(lambda: PCA(2, svd_solver=solver).fit_transform(X)) < X.nbytes / 4


def test_changed_attributes_take_effect():
    model = PCA(2).fit(X := tilted(50, 4).astype(np.float32))
    before = model.transform(X)
    model.components_ *= -1
    assert_allclose(model.transform(X), -before, atol=1e-6)
    model.mean_ = np.zeros(3)
    for call in model.transform, model.score, lambda X: model.inverse_transform(before):
        with pytest.raises(ValueError, match="mean_ has shape"):
            call(X)


SIZES = st.integers(1, 7) | st.integers(1, 300)


@settings(max_examples=300)
@given(SEEDS, SIZES, SIZES, SIZES, st.booleans(), st.booleans())
def test_products_of_any_shape(seed, n, d, k, transposed, single):
    rng = np.random.default_rng(seed)
    X = np.asarray(rng.normal(size=(n, d)), rng.choice(["f", "d"]), rng.choice(["C", "F"]))[:: rng.choice([1, -1])]
    origin, right = rng.normal(size=d) if seed % 2 else None, rng.normal(size=(n if transposed else d, k))
    left = X - (np.zeros(d) if origin is None else origin)
    right = np.asarray(right, rng.choice(["f", "d"]), rng.choice(["C", "F"]))
    offset, dtype = rng.normal(size=k), rng.choice(["f", "d"])
    ours = multiply(Rows(X), right, origin, offset, transposed, single, dtype)
    expected = (left.T if transposed else left) @ right + offset
    assert_allclose(ours, expected, rtol=1e-7 if dtype == "f" else 0, atol=2e-4 if single else 1e-12)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize(("n", "d"), [(9, 1039), (9, 1040), (50, 2100), (5000, 16), (2500, 37)])
def test_thin_products_of_long_rows_and_columns(n, d, dtype, order):
    rng = np.random.default_rng(d)
    X = np.asarray(rng.normal(size=(n, d)), dtype, order)
    for k in 1, 2, 3, 5, 12, 32:
        right = rng.normal(size=(d, k))
        ours = multiply(Rows(X), right, single=dtype == "f")
        assert_allclose(ours, X @ right, rtol=0, atol=2e-4 if dtype == "f" else 1e-12)


@pytest.mark.parametrize(
    ("shape", "order"), [((600, 501), "F"), ((470, 700), "C"), ((700, 161), "F"), ((130, 801), "C")]
)
@pytest.mark.parametrize(("decay", "unit"), [(0.9, 1), (0.45, 1), (0.1, 1), (0.9, 1e-19), (0.9, 1e17)])
def test_sketch_of_float32_is_that_of_its_float64_copy(shape, decay, unit, order):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(shape[0], 60)) * decay ** np.arange(60) @ rng.normal(size=(60, shape[1]))
    X = np.asarray((signal + 100) * unit, "f", order)
    ours, exact = (PCA(5, svd_solver="randomized", random_state=0).fit(X.astype(kind)) for kind in "fd")
    assert_allclose(ours.singular_values_, exact.singular_values_, rtol=1e-6)
    assert_allclose(ours.components_, exact.components_, rtol=0, atol=1e-6)


@pytest.mark.parametrize("whiten", [False, True])
def test_many_float32_components_for_few_rows(whiten):
    X = (tilted(700, 330) + 50).astype("f")
    model = PCA(whiten=whiten).fit(X)
    expected = (X[:40] - X.mean(axis=0, dtype=float)) @ model.components_.T
    units = np.sqrt(model.explained_variance_) if whiten else 1
    for n in 1, 7, 40:
        assert_allclose((places := model.transform(X[:n])) * units, expected[:n], rtol=0, atol=2e-6)
        assert places.dtype == np.float32
        assert_allclose(model.inverse_transform(places), X[:n], rtol=3e-7)
    model.components_ *= -1
    assert_allclose(model.transform(X[:1]) * units, -expected[:1], rtol=0, atol=2e-6)


@given(SEEDS, SIZES, SIZES, st.integers(1, 17), st.sampled_from(["tall", "wide", "sparse tall", "sparse wide"]))
def test_products_with_a_gram_matrix_that_is_never_formed(seed, n, d, k, kind):
    rng = np.random.default_rng(seed)
    X = np.asarray(rng.random((n + 1, d)) * (rng.random((n + 1, d)) < 0.3), rng.choice(["f", "d"]))
    X[0, 0] = 1
    centred = X - X.mean(axis=0, dtype=float)
    gram = centred @ centred.T if "wide" in kind else centred.T @ centred
    right, data = rng.normal(size=(len(gram), k)), Centred(check_rows(sp.csr_array(X) if "sparse" in kind else X))
    assert_allclose(data.gram_times(right, of_rows="wide" in kind), gram @ right, rtol=0, atol=1e-11)


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("k", [1, 2])
@given(SEEDS, st.integers(2, 450), st.integers(1, 40), st.sampled_from([1, 2, -1]))
def test_thin_products_with_a_gram_matrix_far_from_zero(dtype, k, seed, n, d, step):
    rng = np.random.default_rng(seed)
    X, right = (rng.random((2 * n, d + 3)) + 1e4).astype(dtype)[::step, 1:-2], rng.normal(size=(d, k))
    data = Centred(check_rows(X))
    centred = X - data.mean
    assert_allclose(data.gram_times(right, of_rows=False), centred.T @ (centred @ right), rtol=0, atol=1e-11)


@pytest.mark.parametrize("of_rows", [False, True])
def test_products_of_many_sparse_rows_are_shared_among_tasks(of_rows):
    X = documents(30_000, 400)
    X = sp.csr_array(X.T) if of_rows else X
    centred, right = X.toarray() - X.mean(axis=0), np.random.default_rng(0).normal(size=(400, 3))
    expected = centred @ (centred.T @ right) if of_rows else centred.T @ (centred @ right)
    assert_equal_to_rounding([Centred(check_rows(X)).gram_times(right, of_rows)], [expected], 1e-11)


@pytest.mark.parametrize(
    ("shape", "order"), [((500, 420), "C"), ((430, 700), "C"), ((800, 730), "F"), if_thorough((850, 1400), "F")]
)
@pytest.mark.parametrize(("dtype", "decay"), [("d", 0.3), ("f", 0.5), ("d", 0.9999)])
def test_few_axes_of_many_columns(shape, order, dtype, decay):
    """They are found without a Gram matrix, unless the variances are too even."""
    X = (tilted(*shape, decay=decay) + 1e3).astype(dtype, order)
    model, (variances, axes) = PCA(2, svd_solver="arpack").fit(X), by_definition(X)
    tolerance = 1e-6 if dtype == "f" else 1e-9
    assert_allclose(model.explained_variance_, variances[:2], rtol=tolerance)
    assert_allclose(model.noise_variance_, variances[2:].mean(), rtol=tolerance)
    assert_allclose(np.abs(model.components_), np.abs(axes[:2]), rtol=0, atol=tolerance)


@given(
    SEEDS,
    st.integers(1, 1400),
    st.integers(97, 140),
    st.sampled_from([1, 255, 2047, 4000]),
    st.sampled_from([0, 0, 0.5, 1e-3, 2047, 2048, 70_000]),
)
def test_whole_numbers_and_a_stray_value(seed, n, d, largest, stray):
    """Small whole numbers are multiplied as integers, so one other value anywhere must be noticed."""
    rng = np.random.default_rng(seed)
    X = rng.choice([-largest, 0, largest], (n, d)) + rng.choice([0, 1e3]) * rng.integers(-9, 9, d)
    X[rng.integers(n), rng.integers(d)] += stray
    X = np.asarray(X, rng.choice(["f", "d"]), rng.choice(["C", "F"]))
    mean, gram = mean_and_gram(Rows(X))
    centred = X - X.mean(axis=0, dtype=float)
    assert_allclose(mean, X.mean(axis=0, dtype=float), rtol=1e-13, atol=1e-11)
    assert_allclose(gram, centred.T @ centred, rtol=0, atol=1e-13 * n * (largest + stray) ** 2)


@pytest.mark.parametrize("size", [2047, 2048])
def test_the_largest_whole_numbers_do_not_overflow(size):
    X = np.tile([[size], [-size]], (600, 100)).astype(float)
    assert_allclose(mean_and_gram(Rows(X))[1], 1200.0 * size**2, rtol=1e-14)
    found = centred_products(Rows(X), np.zeros(100), False, "whole")
    assert found is None or (size == 2047 and (found[0] == 1200.0 * size**2).all())
