"""The isolation forest, against a plain walk of its trees and against scikit-learn."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.ensemble
from helpers import SEEDS, assert_identical, awkward_data, blobs, documents
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from covey.ensemble import IsolationForest


def assert_as_scikit_learn(X, sample_weight=None, queries=None, **options):
    options = {"n_estimators": 9, "random_state": 0} | options
    ours = IsolationForest(**options).fit(X, sample_weight=sample_weight)
    theirs = sklearn.ensemble.IsolationForest(**options).fit(X, sample_weight=sample_weight)
    queries = X if queries is None else queries
    assert_allclose(ours.score_samples(queries), theirs.score_samples(queries), rtol=1e-13)
    assert (ours.offset_, ours.max_samples_) == (pytest.approx(theirs.offset_, rel=1e-13), theirs.max_samples_)
    return ours, theirs


def with_gaps(X, share=0.1, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


@given(
    n=st.sampled_from([2, 3, 17, 255, 258, 700, 3000, 30_000]),
    d=st.sampled_from([1, 2, 5, 30, 150]),
    max_samples=st.sampled_from(["auto", "auto", 2, 0.5, 0.995, 1.0]),
    max_features=st.sampled_from([1.0, 1.0, 1, 0.6, 0.995]),
    bootstrap=st.booleans(),
    form=st.sampled_from(["plain", "single", "whole", "gaps", "weighted", "sparse"]),
    seed=SEEDS,
)
def test_same_scores_as_scikit_learn(n, d, max_samples, max_features, bootstrap, form, seed):
    X, rng = blobs(n, d if n < 10_000 else min(d, 5), seed=seed), np.random.default_rng(seed)
    X = {
        "single": lambda: X.astype(np.float32),
        "whole": lambda: np.round(X / 4),
        "gaps": lambda: with_gaps(np.round(X), 0.3, seed),
        "sparse": lambda: sp.csr_array(X * (rng.random(X.shape) < 0.15)),
    }.get(form, lambda: X)()
    weights = rng.random(n) ** 3 + 1e-9 if form == "weighted" else None
    options = {"max_samples": max_samples, "max_features": max_features, "bootstrap": bootstrap, "random_state": seed}
    ours = IsolationForest(n_estimators=5, **options).fit(X, sample_weight=weights)
    if any(tree.tree_.node_count > 1 for tree in ours):  # otherwise see docs/differences.md
        assert_as_scikit_learn(X, weights, n_estimators=5, **options)


@pytest.mark.parametrize("max_samples", [256, 600, 5000])
@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("d", [3, 12])
def test_many_rows_score_as_they_do_one_at_a_time(max_samples, gaps, d):
    """A large batch takes another path through the kernels."""
    X = with_gaps(blobs(20_000, d), gaps)
    model = assert_as_scikit_learn(X, n_estimators=43, max_samples=max_samples)[0]
    assert_array_equal(model.score_samples(X)[-40:], [model.score_samples(row[None])[0] for row in X[-40:]])
    assert_array_equal(model.explain(X)[-5:], model.explain(X[-5:]))


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize("max_samples", ["auto", 1.0])
def test_documents(form, max_samples):
    assert_as_scikit_learn(form(documents(3000, 2000)), max_samples=max_samples, contamination=0.05)


def test_gaps_and_infinities_that_the_fit_never_saw():
    X = blobs(500, 4)
    assert_as_scikit_learn(X, queries=with_gaps(X, 0.4))
    with np.errstate(invalid="ignore"):
        assert_as_scikit_learn(X, queries=np.nan_to_num(with_gaps(X), nan=np.inf) * np.sign(X))
        assert_as_scikit_learn(np.nan_to_num(with_gaps(X, 0.01), nan=np.inf) * np.sign(X))


def test_values_that_round_across_a_threshold():
    X = blobs(300, 1)
    theirs = sklearn.ensemble.IsolationForest(n_estimators=9, random_state=0).fit(X)
    below = np.concatenate([tree.tree_.threshold for tree in theirs]).astype(np.float32)
    middles = np.concatenate([(below + np.nextafter(below, side).astype(float)) / 2 for side in np.float32([-99, 99])])
    assert_as_scikit_learn(X, queries=np.r_[middles, np.nextafter(middles, 99), np.nextafter(middles, -99)][:, None])


@pytest.mark.parametrize("options", [{}, {"bootstrap": True, "max_features": 3}, {"max_samples": 700}])
def test_the_trees_are_scikit_learns(options):
    X = with_gaps(blobs(900, 5), 0.02)
    ours, theirs = assert_as_scikit_learn(X, **options)
    # On Windows, scikit-learn's are int32 or int64 by how it drew them.
    assert_identical(ours.estimators_samples_, np.array(theirs.estimators_samples_, np.intp))
    assert_identical(ours.estimators_features_, np.array(theirs.estimators_features_, np.intp))
    assert ours.estimator_.get_params() == theirs.estimator_.get_params()
    assert (len(ours), ours[3]) == (9, ours.estimators_[3])
    for mine, other, columns in zip(ours, theirs, ours.estimators_features_, strict=True):
        assert (mine.get_params(), mine.get_depth()) == (other.get_params(), other.get_depth())
        for name in "children_left", "children_right", "feature", "threshold", "n_node_samples", "missing_go_to_left":
            assert_array_equal(getattr(mine.tree_, name), getattr(other.tree_, name))
        assert_array_equal(mine.tree_.weighted_n_node_samples, other.tree_.weighted_n_node_samples)
        assert_array_equal(mine.apply(X[:, columns]), other.apply(X[:, columns]))
    assert b"sklearn.tree" not in pickle.dumps(ours)


def test_a_shared_stream_is_left_as_scikit_learn_leaves_it():
    X, streams = blobs(300, 3), [np.random.RandomState(1), np.random.RandomState(1)]
    ours = IsolationForest(n_estimators=5, random_state=streams[0]).fit(X)
    theirs = sklearn.ensemble.IsolationForest(n_estimators=5, random_state=streams[1]).fit(X)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), rtol=1e-13)
    assert streams[0].rand() == streams[1].rand()


def test_warm_start_adds_trees():
    X = blobs(400, 3)
    ours, theirs = assert_as_scikit_learn(X, warm_start=True)
    for model in ours, theirs:
        model.set_params(n_estimators=14).fit(X[:100] + 1)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), rtol=1e-13)
    assert [len(rows) for rows in ours.estimators_samples_] == [256] * 9 + [100] * 5
    with pytest.warns(UserWarning, match="no tree is added"):
        ours.fit(X)
    with pytest.raises(ValueError, match="cannot take trees away"):
        ours.set_params(n_estimators=3).fit(X)
    with pytest.raises(ValueError, match="3 columns of the last fit"):
        ours.set_params(n_estimators=20).fit(X[:, :2])


@given(X=awkward_data, seed=SEEDS)
def test_each_drawn_row_reaches_a_leaf_that_counted_it(X, seed):
    model = IsolationForest(n_estimators=1, random_state=seed).fit(X)
    nodes, arrived = model._nodes, []
    for row in X[model.estimators_samples_[0]].astype(float):
        at = 0
        while nodes[at]["column"] >= 0:
            at += 1 if row[nodes[at]["column"]] <= nodes[at]["limit"] else nodes[at]["right"]
        arrived.append(at)
    assert_array_equal(np.bincount(arrived, minlength=len(nodes)), np.where(nodes["column"] < 0, nodes["count"], 0))
    depths = nodes["depth"][arrived] + expected_depth(nodes["count"][arrived])
    scores = -(2 ** -(depths / expected_depth(model.max_samples_)))
    assert_allclose(model.score_samples(X[model.estimators_samples_[0]]), scores, rtol=1e-13)


def expected_depth(n):
    return np.where(n < 3, n - 1, 2 * (np.log(np.maximum(n - 1, 1)) + np.euler_gamma) - 2 * (n - 1) / n)


@pytest.mark.parametrize(
    ("scale", "shift"), [(2.0**-30, 0), (2.0**-900, 0), (2.0**900, 0), (1, 1.7e9), ([1, 2.0**-40, 1], [0, 0, -3e12])]
)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_units_and_offsets_change_no_score(scale, shift, form):
    X = np.round(blobs(1000, 3) * 8) / 8
    plain, moved = (
        IsolationForest(n_estimators=3, random_state=0).fit(x).score_samples(x) for x in (X, form(X * scale + shift))
    )
    assert_array_equal(moved, plain)


@pytest.mark.parametrize("column", ["two far groups", "zeros for missing", "tiny beside one wild value"])
def test_resolution_is_kept_where_one_origin_or_unit_would_not_do(column):
    values = np.random.default_rng(0).normal(size=250)
    values[0] = 25
    values = {
        "two far groups": values + np.resize([1e9, 3e9], 250),
        "zeros for missing": (values + 1.7e9) * np.resize([1, 0, 0], 250),
        "tiny beside one wild value": np.append(values * 1e-10, 5),
    }[column]
    scores = IsolationForest(random_state=0).fit(values[:, None]).score_samples(values[:250, None])
    assert scores[0] < scores[1:].min() - 0.05


def test_a_column_that_differs_only_by_rounding_is_constant():
    X = blobs(300, 2)
    assert_as_scikit_learn(np.c_[X, (X[:, 0] + 0.3) - X[:, 0]])


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize("n", [1, 2, 37, 1000])
def test_equal_rows_are_no_outliers(n, bootstrap):
    X = np.full((n, 2), 0.3)
    model = IsolationForest(bootstrap=bootstrap, random_state=0).fit(X)
    assert_array_equal(model.score_samples(X), -0.5)
    assert_array_equal(model.predict(X), 1)
    assert_array_equal(model.explain(X), 0.5)


def test_rows_of_no_weight_are_never_drawn():
    X, weights = blobs(100, 2), np.resize([0, 1e-200, 1, 1e50], 100)
    model = IsolationForest(n_estimators=5, random_state=0).fit(X, sample_weight=weights)
    assert_array_equal(np.sort(model.estimators_samples_), [np.flatnonzero(weights)] * 5)
    with pytest.raises(ValueError, match="75 that can be drawn"):
        IsolationForest(max_samples=76).fit(X, sample_weight=weights)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, with_gaps])
@pytest.mark.parametrize("max_features", [1.0, 0.5])
def test_explain_finds_the_columns_in_which_anomalies_were_planted(form, max_features):
    X = np.random.default_rng(0).normal(size=(2000, 8))
    planted = np.zeros((10, 8), bool)
    planted[np.arange(8), np.arange(8)] = planted[8, [1, 5]] = planted[9, [0, 7]] = True
    X = X if form is not with_gaps else np.r_[X[:10], with_gaps(X[10:], 0.02)]
    X[:10] = np.where(planted, [9, -9] * 4, X[:10] / 2)
    model = IsolationForest(n_estimators=300, max_features=max_features, random_state=0)
    shares = model.fit(X if form is with_gaps else form(X)).explain(X if form is with_gaps else form(X))
    assert_allclose(shares.sum(axis=1), 1)
    assert shares.min() >= 0
    assert (shares[:10] * planted).sum(axis=1).min() > 0.5
    assert shares[:10][planted].min() > 2 * shares[:10][~planted].max()


def test_explain_by_its_definition():
    X = blobs(300, 4).astype(np.float32)
    model, savings = IsolationForest(n_estimators=6, max_features=3, random_state=0).fit(X), np.zeros((300, 4))
    for tree, columns in zip(model, model.estimators_features_, strict=True):
        paths, remaining = tree.decision_path(X[:, columns]), expected_depth(tree.tree_.n_node_samples)
        for row, path in enumerate(np.split(paths.indices, paths.indptr[1:-1])):
            np.add.at(savings[row], columns[tree.tree_.feature[path[:-1]]], (-np.diff(remaining[path]) - 1).clip(0))
    savings[savings.sum(axis=1) == 0] = 1
    assert_allclose(model.explain(X), savings / savings.sum(axis=1, keepdims=True), atol=1e-13)


def test_sizes_that_do_not_suit_the_data():
    X = blobs(50, 3)
    with pytest.warns(UserWarning, match="max_samples is 60"):
        assert IsolationForest(max_samples=60).fit(X).max_samples_ == 50
    with pytest.raises(ValueError, match="asks for 0 rows"):
        IsolationForest(max_samples=0.001).fit(X)
    with pytest.raises(ValueError, match="max_features is 4"):
        IsolationForest(max_features=4).fit(X)
