"""Affinity propagation, against the dense iteration and against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from helpers import SEEDS, assert_identical, awkward_rows, blobs
from hypothesis import given
from hypothesis import strategies as st
from listed import fitted_attributes
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from covey.cluster import AffinityPropagation, affinity_propagation
from covey.cluster._messages import Messages

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@given(n=st.integers(2, 40), damping=st.floats(0.5, 0.95), preference=st.floats(-30, 2), seed=SEEDS)
def test_each_step_has_the_exemplars_of_the_papers_equations(n, damping, preference, seed):
    S, own = np.random.default_rng(seed).normal(size=(n, n)), np.eye(n, dtype=bool)
    S[own] += preference
    messages, A, R = Messages(S, damping), np.zeros((n, n)), np.zeros((n, n))
    for _ in range(40):
        R = damping * R + (1 - damping) * (S - np.where(own, -np.inf, (A + S)[:, None]).max(axis=2))
        support = np.where(own, 0, R.clip(0))
        others = support.sum(axis=0) - support
        A = damping * A + (1 - damping) * np.where(own, others, np.minimum(0, R.diagonal() + others))
        clear = np.abs((A + R).diagonal()) > 1e-9
        assert_array_equal(messages.step()[clear], (A + R).diagonal()[clear] > 0)


@pytest.mark.filterwarnings("ignore:All (rows are|samples have)")
@given(
    kind=st.sampled_from(["plain", "grid", "decimal", "repeated"]),
    n=st.integers(1, 150),
    d=st.sampled_from([1, 2, 7]),
    damping=st.sampled_from([0.5, 0.9]),
    preference=st.sampled_from([None, None, -1, -5000, "each"]),
    seed=SEEDS,
)
def test_every_bit_is_scikit_learns(kind, n, d, damping, preference, seed):
    X = awkward_rows(kind, n, d, seed)
    X -= np.round(X.mean(axis=0))
    preference = -50 * np.random.default_rng(seed).random(n) if preference == "each" else preference
    options = {"damping": damping, "preference": preference, "max_iter": 80, "random_state": seed}
    ours, theirs = (cls(**options).fit(X) for cls in (AffinityPropagation, sklearn.cluster.AffinityPropagation))
    for mine, other in zip(fitted_attributes(ours).values(), fitted_attributes(theirs).values(), strict=True):
        assert_array_equal(mine, other)


def test_precomputed_sparse_and_predict():
    X = np.round(blobs(200, 4) * 8)
    S = -np.abs(X[:, None] - X).sum(axis=2) + X[:, 0]
    options = {"damping": 0.8, "random_state": 0}
    assert_identical(
        *(f(S, return_n_iter=True, **options) for f in (affinity_propagation, sklearn.cluster.affinity_propagation))
    )
    ours, theirs = (
        c(**options).fit(sp.csr_array(X)) for c in (AffinityPropagation, sklearn.cluster.AffinityPropagation)
    )
    assert_identical([ours.labels_, ours.predict(X + 0.37)], [theirs.labels_, theirs.predict(X + 0.37)])
    with pytest.raises(ValueError, match="precomputed"):
        ours.set_params(affinity="precomputed").fit(S).predict(S)


def test_rows_far_from_zero():
    X = np.round(blobs(200, 2) * 1024) / 1024
    near, far = (AffinityPropagation(damping=0.8, random_state=0).fit(rows) for rows in (X, X + 1.7e9))
    assert_identical(
        [far.cluster_centers_indices_, far.predict(X + 1.7e9)], [near.cluster_centers_indices_, near.labels_]
    )


def test_with_no_exemplar_every_label_is_minus_one():
    X = blobs(30, 2)
    with pytest.warns(ConvergenceWarning, match="no clusters"):
        model = AffinityPropagation(max_iter=1, preference=-1e4).fit(X)
    with pytest.warns(ConvergenceWarning, match="no exemplars"):
        assert_array_equal([model.labels_, model.predict(X)], -1)


def test_what_cannot_work_is_refused():
    with pytest.raises(MemoryError, match=r"16,000\.0 GB.*KMeans"):
        AffinityPropagation().fit(np.zeros((10**6, 2)))
    with pytest.raises(ValueError, match="too large"):
        AffinityPropagation().fit(blobs(9, 2) * 1e200)
    with pytest.raises(ValueError, match="preference must be"):
        AffinityPropagation(preference=[1, 2]).fit(blobs(9, 2))
