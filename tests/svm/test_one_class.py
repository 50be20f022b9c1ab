"""The one-class SVM, against its optimality conditions and against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from helpers import SEEDS, assert_equal_to_rounding, assert_identical, blobs, dense, documents, if_thorough, peak_bytes
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from covey.svm import OneClassSVM

KERNELS = ["rbf", "linear", "poly", "sigmoid"]
each_kernel = pytest.mark.parametrize("kernel", KERNELS)


def kernel_by_definition(X, Y, kernel, gamma, coef0=0.0, degree=3):
    X, Y = dense(X), dense(Y)
    if kernel == "rbf":
        return np.exp(-gamma * cdist(X, Y, "sqeuclidean"))
    inner = gamma * (X @ Y.T) + coef0
    return {"linear": X @ Y.T, "poly": inner**degree, "sigmoid": np.tanh(inner)}[kernel]


def assert_optimal(model, K, weights, slack):
    alpha = np.zeros(len(K))
    alpha[model.support_] = dense(model.dual_coef_)[0]
    assert alpha.sum() == pytest.approx(model.nu * weights.sum(), rel=1e-10)
    assert (alpha <= weights).all()
    margins = K @ alpha - model.offset_
    assert margins[alpha > 0].max() < slack
    assert margins[alpha < weights].min(initial=0) > -slack
    return K @ alpha


@given(
    kernel=st.sampled_from(KERNELS),
    n=st.integers(1, 700),
    d=st.sampled_from([1, 2, 7, 8, 19, 70, 200]),
    nu=st.sampled_from([0.01, 0.2, 0.5, 0.97, 1]),
    degree=st.integers(0, 4),
    shrinking=st.booleans(),
    cache_size=st.sampled_from([1e-6, 0.1, 200]),
    sparse=st.booleans(),
    weighted=st.booleans(),
    seed=SEEDS,
)
def test_the_solution_is_optimal(kernel, n, d, nu, degree, shrinking, cache_size, sparse, weighted, seed):
    X, rng = blobs(n, d, seed=seed) / 3 + 0.5, np.random.default_rng(seed)
    X = sp.csr_array(X * (rng.random(X.shape) < 0.6)) if sparse else X
    weights = np.append(1, rng.integers(0, 4, n - 1) * 0.7) if weighted else np.ones(n)
    shape = {"kernel": kernel, "gamma": 0.5 / d, "coef0": 0.25, "degree": degree}
    model = OneClassSVM(nu=nu, shrinking=shrinking, cache_size=cache_size, **shape).fit(X, sample_weight=weights)
    K = kernel_by_definition(X, X, **shape)
    rounding = 6e-8 * (np.abs(K) @ weights).max()
    scores = assert_optimal(model, K, weights, model.tol + 2 * rounding)
    assert_allclose(model.score_samples(X), scores, rtol=0, atol=1e-5 * rounding)


def assert_same_steps(X, sample_weight=None, **options):
    ours, theirs = (
        cls(**options).fit(X, sample_weight=sample_weight) for cls in (OneClassSVM, sklearn.svm.OneClassSVM)
    )
    for name in "n_iter_", "support_", "n_support_", "fit_status_", "shape_fit_":
        assert_identical([getattr(ours, name)], [getattr(theirs, name)])
    for name in "dual_coef_", "support_vectors_", "offset_", "intercept_":
        assert type(getattr(ours, name)) is type(getattr(theirs, name))
        assert_equal_to_rounding([dense(getattr(ours, name))], [dense(getattr(theirs, name))], rtol=1e-6)
    assert_equal_to_rounding([ours.score_samples(X)], [theirs.score_samples(X)], rtol=1e-9)
    assert_array_equal(ours.predict(X * 1.01), theirs.predict(X * 1.01), strict=True)
    return ours, theirs


@each_kernel
@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_matrix])
@pytest.mark.parametrize(("n", "d", "nu"), [(60, 2, 0.3), (900, 11, 0.1), (500, 90, 0.5)])
def test_same_steps_as_scikit_learn(kernel, form, n, d, nu):
    assert_same_steps(
        form(blobs(n, d) + 2), kernel=kernel, nu=nu, coef0=0.1, gamma="scale" if kernel == "rbf" else 0.02 / d
    )


@pytest.mark.parametrize(
    ("shrinking", "cache_size", "d"),
    [(True, 0.5, 6), (True, 0.5, 60), (True, 200, 6), if_thorough(False, 0.5, 6), if_thorough(False, 200, 60)],
)
def test_same_steps_through_several_rounds_of_shrinking(shrinking, cache_size, d):
    X = blobs(4500, 6) @ np.random.default_rng(0).normal(size=(6, d))
    assert assert_same_steps(X, nu=0.4, gamma=0.1 / d, shrinking=shrinking, cache_size=cache_size)[0].n_iter_ > 1100


def test_weights_documents_and_the_linear_coefficients():
    weights = np.random.default_rng(0).random(500) + 0.1
    assert_same_steps(blobs(500, 3), weights, nu=0.2, gamma="auto")
    for X in blobs(200, 4) + 3, documents(2500, 40):
        ours, theirs = assert_same_steps(X, kernel="linear")
        assert type(ours.coef_) is type(theirs.coef_)
        assert_allclose(dense(ours.coef_), dense(theirs.coef_), rtol=1e-8)
    assert not hasattr(OneClassSVM().fit(X), "coef_")


def test_integer_weights_equal_repeated_rows():
    X, weights = blobs(200, 3), np.random.default_rng(0).integers(0, 4, 200)
    model = OneClassSVM(gamma=0.1, nu=0.3, tol=1e-9)
    expected = model.fit(X.repeat(weights, axis=0)).decision_function(X)
    assert_allclose(model.fit(X, sample_weight=weights).decision_function(X), expected, atol=1e-5)
    assert_array_equal(model.support_vectors_, X[model.support_])


def test_precomputed_and_callable_kernels():
    X, Y, weights = blobs(300, 4), blobs(50, 4, seed=1), np.resize([1, 0, 2], 300)

    def kernel(A, B):
        return kernel_by_definition(A, B, "rbf", 0.05)

    assert_same_steps(kernel(X, X), kernel="precomputed", nu=0.2)
    expected = OneClassSVM(gamma=0.05).fit(X, sample_weight=weights).decision_function(Y)
    table = OneClassSVM(kernel="precomputed").fit(kernel(X, X), sample_weight=weights)
    assert_allclose(table.decision_function(kernel(Y, X)), expected, atol=1e-9)
    assert_allclose(OneClassSVM(kernel=kernel).fit(X, sample_weight=weights).decision_function(Y), expected, atol=1e-9)
    with pytest.raises(ValueError, match="must be square"):
        table.fit(kernel(Y, X))
    with pytest.raises(ValueError, match="kernel returned shape"):
        OneClassSVM(kernel=lambda A, B: A).fit(X)


def test_a_callable_kernel_takes_any_samples():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    model = OneClassSVM(kernel=shared_letters).fit(["tea", "ten", "net", "ant", "tan", "eat"])
    assert model.predict(["neat", "quick"]).tolist() == [1, -1]


@each_kernel
def test_a_model_scores_dense_and_sparse_rows_alike(kernel):
    X = documents(300, 60)
    for fitted in X, X.toarray():
        model = OneClassSVM(kernel=kernel).fit(fitted)
        assert_equal_to_rounding(
            [model.score_samples(X[:1]), model.score_samples(X)],
            [model.score_samples(x.toarray()) for x in (X[:1], X)],
            1e-12,
        )


@pytest.mark.parametrize("d", [2, 20])
@pytest.mark.parametrize("offsets", [[1.7e9], [0, 1e9]])
def test_rows_far_from_zero(d, offsets):
    X = blobs(400, d) + np.resize(offsets, (400, 1))
    model = OneClassSVM(gamma=0.05 / d, nu=0.2).fit(X)
    scores = assert_optimal(model, kernel_by_definition(X, X, "rbf", 0.05 / d), np.ones(400), 1.1e-3)
    assert_allclose(model.score_samples(X), scores, rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "unit", "weight"),
    [({"kernel": "linear"}, 1e-30, 1), ({"kernel": "linear"}, 1e30, 1), ({"gamma": 1e-10}, 1, 1), ({}, 1, 1e-9)],
)
def test_nu_holds_whatever_the_size_of_the_scores(options, unit, weight):
    X = (blobs(1000, 3) + 20) * unit
    model = OneClassSVM(nu=0.1, **options).fit(X, sample_weight=weight)
    assert np.mean(model.predict(X) == -1) == pytest.approx(0.1, abs=0.012)


def test_with_nu_of_one_the_boundary_is_at_the_best_row():
    X = blobs(50, 2)
    assert OneClassSVM(nu=1).fit(X).decision_function(X).max() == pytest.approx(0, abs=1e-6)


def test_equal_rows_are_no_outliers():
    for kernel in KERNELS:
        for value in 0, 2.5:
            X = np.full((30, 2), value)
            assert_array_equal(OneClassSVM(kernel=kernel).fit(X).predict(X), 1)


def test_max_iter_stops_where_scikit_learn_does():
    with pytest.warns(ConvergenceWarning):
        assert assert_same_steps(blobs(300, 3), max_iter=20)[0].fit_status_ == 1


def test_the_cache_is_bounded():
    X = blobs(6000, 4)
    assert peak_bytes(lambda: OneClassSVM(cache_size=2).fit(X).score_samples(X)) < 6e6


def test_what_cannot_work_is_refused():
    X = blobs(50, 3)
    with pytest.raises(ValueError, match="overflow"):
        OneClassSVM(kernel="poly", degree=900, gamma=9).fit(X)
    with pytest.raises(MemoryError, match="built-in kernel"):
        OneClassSVM(kernel=np.inner).fit(np.zeros((10**7, 1)))
    model = OneClassSVM().fit(X)
    model.support_vectors_ = model.support_vectors_[1:]
    with pytest.raises(ValueError, match="support_vectors_"):
        model.predict(X)
