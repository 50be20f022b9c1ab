import numpy as np
import pytest
import scipy.sparse as sp
from helpers import SEEDS, blobs, peak_bytes, squared_distances
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import semi_supervised
from sklearn.exceptions import ConvergenceWarning

from covey._linalg import symmetric
from covey.semi_supervised import LabelPropagation, LabelSpreading
from covey.semi_supervised._leaps import leap

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
each_kind = pytest.mark.parametrize("kind", [LabelPropagation, LabelSpreading])


def problem(n, k=3, seed=0):
    X, rng = blobs(n, 3, spread=1, seed=seed), np.random.default_rng(seed)
    classes = (X[:, 0].argsort().argsort() * k // n + (rng.random(n) < 0.1)) % k
    return X, np.where((rng.random(n) < 0.1) | (np.arange(n) == 0), 2 * classes + 5, -1)


def lopsided(A, B):
    return np.exp(-squared_distances(A, B)) * (2 + np.sin(A[:, :1]))


def sparse_kernel(A, B):
    return sp.csr_array(lopsided(A, B) * (squared_distances(A, B) < 4))


@each_kind
@pytest.mark.parametrize(("n", "k"), [(120, 1), (200, 2), (300, 3), (700, 5), (1200, 14)])
@pytest.mark.parametrize(
    "options",
    [{"gamma": 2}, {"gamma": 6, "max_iter": 70}, {"kernel": "knn"}, {"kernel": lopsided}, {"kernel": sparse_kernel}],
)
def test_same_as_scikit_learn(kind, n, k, options):
    (X, y), options = problem(n, k), {"max_iter": 150} | options
    ours, theirs = kind(**options).fit(X, y), getattr(semi_supervised, kind.__name__)(**options).fit(X, y)
    assert ours.n_iter_ == theirs.n_iter_
    assert_array_equal(ours.classes_, theirs.classes_, strict=True)
    assert_allclose(ours.label_distributions_, theirs.label_distributions_, atol=1e-11)
    clear = np.diff(np.sort(np.pad(theirs.label_distributions_, [(0, 0), (1, 0)]))[:, -2:])[:, 0] > 1e-10
    assert_array_equal(ours.transduction_[clear], theirs.transduction_[clear], strict=True)
    assert_allclose(ours.predict_proba(X[y > 0] + 0.01), theirs.predict_proba(X[y > 0] + 0.01), atol=1e-11)


@given(SEEDS, st.integers(10, 90), st.floats(0.05, 0.9))
def test_both_reach_their_closed_forms(seed, n, alpha):
    X, y = problem(n, seed=seed)
    weights, given = np.exp(-0.2 * squared_distances(X, X)), np.equal.outer(y, np.unique(y[y > 0])) * 1.0
    walk = weights / weights.sum(axis=1, keepdims=True) * (y < 0)[:, None]
    found = LabelPropagation(gamma=0.2, tol=1e-11, max_iter=10**5).fit(X, y).label_distributions_
    assert_allclose(found, np.linalg.solve(np.eye(n) - walk, given), atol=1e-8)
    np.fill_diagonal(weights, 0)
    roots = np.sqrt(weights.sum(axis=0))
    spread = np.linalg.solve(np.eye(n) - alpha * weights / roots / roots[:, None], given)
    found = LabelSpreading(gamma=0.2, alpha=alpha, tol=1e-13, max_iter=999).fit(X, y).label_distributions_
    assert_allclose(found, spread / spread.sum(axis=1, keepdims=True), atol=1e-8)


@given(SEEDS, st.integers(1, 1100), st.sampled_from([0, 1e-3, 0.3, 1]))
def test_a_leap_is_its_steps(seed, most, tol):
    rng = np.random.default_rng(seed)
    rates, change = np.array([[0], [0.5], [0.9], [0.999], [1 - rng.random() ** 4]]), rng.normal(size=(5, 2))
    changes = rates ** np.arange(1, most + 1)[:, None, None] * change
    expected = min([most, *np.flatnonzero(np.abs(changes).sum(axis=(1, 2)) < tol) + 1])
    count, total, last = leap(lambda gap: rates * gap, change, most, tol)
    assert count == expected
    assert_allclose(total, changes[:count].sum(axis=0), rtol=1e-11, atol=1e-11)
    assert_allclose(last, changes[count - 1], atol=1e-12)


@each_kind
def test_rows_out_of_reach(kind):
    X, y = problem(100)
    model = kind(gamma=1).fit(np.vstack([X, X[:3] + 1e3]), [*y, -1, -1, -1])
    assert_array_equal(model.label_distributions_[-3:], 0)
    assert_allclose(model.label_distributions_[:-3].sum(axis=1), 1)
    assert_array_equal(model.predict_proba(X[:1] - 1e3), [[1 / 3] * 3])


@each_kind
def test_columns_far_from_zero(kind):
    X, y = problem(200)
    near, far = (kind(gamma=1).fit(np.round(X * 64) / 64 + shift, y) for shift in (0, 1.7e9))
    assert_allclose(far.label_distributions_, near.label_distributions_, atol=1e-12)


def test_a_kernel_too_large_to_hold_is_computed_again(monkeypatch):
    X, y = problem(3000)
    expected = LabelSpreading().fit(X, y).label_distributions_
    monkeypatch.setattr(symmetric, "memory_limit", lambda: 1e6)
    assert peak_bytes(lambda: assert_array_equal(LabelSpreading().fit(X, y).label_distributions_, expected)) < 2e7


@each_kind
def test_labels_as_text(kind):
    model = kind(gamma=1).fit([[0], [1], [8], [9]], ["a", -1, -1, "b"])
    assert model.transduction_.tolist() == ["a", "a", "b", "b"]


@each_kind
def test_bad_labels_and_kernels(kind):
    X, y = problem(30)
    for labels, cause in (y * 0 - 1, "none to pass on"), (y[1:], "29 labels"), (y + 0.5, "continuous"):
        with pytest.raises(ValueError, match=cause):
            kind().fit(X, labels)
    with pytest.raises(ValueError, match="gave shape"):
        kind(lambda A, B: A).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        kind(max_iter=1).fit(X, y)


@pytest.mark.parametrize("n", [90, 1200])
def test_the_fitted_wide_rows_get_the_shares_of_their_copy(n):
    X = blobs(n, 130)
    model = LabelSpreading(gamma=0.01).fit(X, np.arange(n) % 4 - 1)
    assert_allclose(model.predict_proba(X), model.predict_proba(X.copy()), rtol=1e-12)
