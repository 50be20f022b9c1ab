"""Representatives, self-training and active learning."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import SEEDS, blobs
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import entropy
from sklearn import config_context, semi_supervised
from sklearn.callback import FitCallback
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from covey.cluster import KMeans
from covey.semi_supervised import ActiveLearner, ClusterLabeler, SelfTrainingClassifier

DIGITS, TRUTH = load_digits(return_X_y=True)
X, Y = DIGITS[:400], TRUTH[:400]
FEW = np.where(np.arange(400) < 30, Y, -1)


@given(SEEDS, st.integers(1, 12), st.floats(0, 100), st.sampled_from(["euclidean", "cosine"]))
def test_representatives_and_spreading_by_definition(seed, k, percentile, metric):
    rows, options = blobs(150, 3, seed=seed), {"n_init": 1, "metric": metric, "random_state": seed}
    labeler, means = ClusterLabeler(k, **options).fit(rows), KMeans(k, **options).fit(rows)
    spread = labeler.spread(np.arange(k, dtype=np.uint8) + 200, percentile=percentile)
    for j, distances in enumerate(cdist(means.cluster_centers_, rows, metric)):
        members = means.labels_ == j
        assert distances[labeler.representatives_[j]] == pytest.approx(distances[members].min(), abs=1e-14)
        limit = np.percentile(distances[members], percentile)
        clear = np.abs(distances - limit) > 1e-13
        assert_array_equal((spread == 200 + j)[clear], (members & (distances <= limit))[clear])
        assert spread[labeler.representatives_[j]] == 200 + j


def test_a_cluster_can_be_skipped_and_wrong_answers_are_refused():
    labeler = ClusterLabeler(3, random_state=0).fit(X)
    assert_array_equal(labeler.spread(["a", -1, "c"]), np.array(["a", -1, "c"], object)[labeler.clusters_])
    with pytest.raises(ValueError, match="has 2 labels, and must have 3"):
        labeler.spread([1, 2])
    with pytest.raises(ValueError, match="'percentile'"):
        labeler.spread([1, 2, 3], percentile=101)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_too_few_distinct_rows_give_fewer_representatives():
    labeler = ClusterLabeler(5).fit([[0], [7]] * 5)
    assert labeler.spread(labeler.representatives_).tolist() == [0, 1] * 5


def test_representatives_and_then_spreading_each_help_on_the_digits():
    def accuracy(ids, labels):
        return LogisticRegression(max_iter=10_000).fit(DIGITS[ids], labels).score(DIGITS[1400:], TRUTH[1400:])

    scores = []
    with threadpool_limits(1, user_api="blas"):
        for seed in range(5):
            labeler = ClusterLabeler(50, random_state=seed).fit(DIGITS[:1400])
            chosen = labeler.representatives_
            scores.append([accuracy(chosen, TRUTH[chosen]), accuracy(slice(1400), labeler.spread(TRUTH[chosen]))])
    representatives, spread = np.mean(scores, axis=0)
    assert accuracy(slice(50), TRUTH[:50]) + 0.04 < representatives < spread - 0.01


@pytest.mark.parametrize("form", [np.asarray, sp.csc_array, pd.DataFrame])
@pytest.mark.parametrize("estimator", [KNeighborsClassifier(3), MultinomialNB()])
@pytest.mark.parametrize(
    "options",
    [{}, {"max_iter": 0}, {"max_iter": 1}, {"threshold": 0}, {"max_iter": None}, {"criterion": "k_best", "k_best": 45}],
)
def test_self_training_is_scikit_learns(form, estimator, options):
    ours = SelfTrainingClassifier(estimator, **options).fit(form(X), FEW)
    theirs = semi_supervised.SelfTrainingClassifier(estimator, **options).fit(form(X), FEW)
    for name in "transduction_", "labeled_iter_", "classes_", "n_iter_", "termination_condition_":
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    assert_array_equal(ours.predict_proba(form(X)), theirs.predict_proba(form(X)))


def test_weights_are_cut_to_the_labelled_rows():
    weights = np.random.default_rng(0).random(len(X))
    with config_context(enable_metadata_routing=True):
        model = SelfTrainingClassifier(MultinomialNB().set_fit_request(sample_weight=True), threshold=0.9999)
        used = model.fit(X, FEW, sample_weight=weights).labeled_iter_ >= 0
    expected = MultinomialNB().fit(X[used], model.transduction_[used], weights[used])
    assert_allclose(model.estimator_.feature_log_prob_, expected.feature_log_prob_)


UNCERTAINTIES = {
    "least_confidence": lambda p: 1 - p.max(axis=1),
    "margin": lambda p: np.sort(p)[:, -2] - p.max(axis=1),
    "entropy": lambda p: entropy(p, axis=1),
}


@pytest.mark.parametrize("strategy", UNCERTAINTIES)
def test_the_least_sure_rows_are_asked_about(strategy):
    asked, rows, known = [], X / 160, FEW >= 0

    def oracle(ids):
        asked.append(ids)
        return Y[ids]

    learner = ActiveLearner(MultinomialNB(), oracle, strategy=strategy, batch_size=7, max_iter=3).fit(rows, FEW)
    for number, ids in enumerate(asked, 1):
        doubts = UNCERTAINTIES[strategy](MultinomialNB().fit(rows[known], Y[known]).predict_proba(rows))
        assert_array_equal(ids, np.argsort(np.where(known, np.inf, -doubts))[:7])
        assert_array_equal(learner.labeled_iter_[ids], number)
        known[ids] = True
    assert_array_equal(learner.transduction_, np.where(known, Y, -1))
    assert (len(asked), learner.termination_condition_) == (3, "max_iter")


def test_a_row_without_an_answer_is_asked_about_once_and_new_classes_are_learned():
    asked, names = [], np.array(["zero", "one", "two", -1, *"456789"], object)[Y]

    def oracle(ids):
        asked.extend(ids)
        return names[ids].tolist()

    learner = ActiveLearner(MultinomialNB(), oracle, batch_size=99, max_iter=None).fit(X, [*names[:2], *[-1] * 398])
    assert sorted(asked) == list(range(2, 400))
    assert_array_equal(learner.transduction_, names)
    assert len(learner.classes_) == 9


def test_a_callback_can_stop_the_asking():
    class Enough(FitCallback):
        setup = teardown = on_fit_task_begin = lambda self, estimator, context: None

        def on_fit_task_end(self, estimator, context):
            return True

    learner = ActiveLearner(MultinomialNB(), Y.take).set_callbacks(Enough()).fit(X, FEW)
    assert (learner.n_iter_, learner.termination_condition_) == (1, "stopped")


def test_bad_learners():
    with pytest.raises(ValueError, match="oracle's answer has 1 labels, and must have 10"):
        ActiveLearner(MultinomialNB(), lambda ids: [1]).fit(X, FEW)
    with pytest.raises(ValueError, match="Label a few rows first"):
        ActiveLearner(MultinomialNB(), Y.take).fit(X, FEW * 0 - 1)
    with pytest.raises(AttributeError, match="predict_proba"):
        ActiveLearner(RidgeClassifier(), Y.take).fit(X, FEW)
