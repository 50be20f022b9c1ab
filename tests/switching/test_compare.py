import os
import signal
import time

import numpy as np
import pytest
from helpers import blobs
from listed import ESTIMATORS
from sklearn import cluster, decomposition
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import covey
from covey._switching.agreement import question_for
from covey._switching.compare import _translated
from covey._switching.patch import counterparts
from covey._switching.trial import run_trial
from covey.cluster import DBSCAN, KMeans
from covey.decomposition import PCA
from covey.manifold import TSNE
from covey.semi_supervised import LabelSpreading

X = blobs(150, 3, centres=3, spread=1.5)
SHARED = {name: model for name, model in ESTIMATORS.items() if name in counterparts()}
SHARED |= {"TSNE": TSNE(random_state=0), "LabelSpreading": LabelSpreading(gamma=1)}


def test_both_libraries_run_while_patched():
    """scikit-learn's DBSCAN lists every pair of neighbours, at 8 bytes each."""
    covey.patch_sklearn()
    try:
        found = covey.compare(DBSCAN(99), blobs(4000, 2), sample_weight=np.full(4000, 2))
    finally:
        covey.unpatch_sklearn()
    assert found.peak_bytes["scikit-learn"] > 100e6 > 4 * found.peak_bytes["covey"]
    assert (found.agreement, found.failures) == (1, {})
    assert found.speedup == found.seconds["scikit-learn"] / found.seconds["covey"]
    assert "DBSCAN: fit_predict, on 4,000 x 2" in str(found)
    assert "100.00% of the rows are in the same clusters" in str(found)


def test_a_refusal_is_reported():
    found = covey.compare(cluster.KMeans(2), X, sample_weight=-np.ones(len(X)))
    assert found.speedup is found.agreement is None
    assert "did not finish: ValueError: sample_weight must not be negative" in str(found)


def test_a_run_that_is_killed_or_too_slow_is_reported():
    assert "died" in run_trial(lambda: os.kill(os.getpid(), signal.SIGTERM), None).failure
    assert "timeout" in run_trial(lambda: time.sleep(600), 0.1).failure


def test_pipelines_are_translated_step_by_step():
    mixed = make_pipeline(StandardScaler(), PCA(2), cluster.Birch(n_clusters=KMeans(4)))
    theirs, ours = (_translated(mixed, side) for side in (0, 1))
    assert [type(theirs[1]), type(theirs[2].n_clusters)] == [decomposition.PCA, cluster.KMeans]
    assert [type(ours[0]), type(ours[2]), ours[2].n_clusters.n_clusters] == [StandardScaler, covey.cluster.Birch, 4]


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [(LogisticRegression(), "both libraries"), (KMeans(metric="cosine"), "no parameter 'metric'")],
)
def test_what_only_one_library_has_is_refused(estimator, cause):
    with pytest.raises(ValueError, match=cause):
        covey.compare(estimator, X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", SHARED.values(), ids=SHARED)
def test_each_estimators_answers_agree_only_on_the_same_rows(estimator):
    question, y = question_for(estimator), np.where(np.arange(len(X)) % 5, -1, X[:, 0] > np.median(X[:, 0]))
    theirs, ours = (question.ask(_translated(estimator, side), X, y) for side in (0, 1))
    other = question.ask(_translated(estimator, 1), 3 * blobs(150, 3, centres=30, seed=1) ** 3, y[::-1])
    assert question.agreement(other, theirs) < question.agreement(ours, theirs)
    assert question.agreement(ours, theirs) > (0.9 if hasattr(estimator, "perplexity") else 0.999)


def test_clusters_agree_whatever_their_numbers_but_noise_is_no_cluster():
    agreement = question_for(KMeans()).agreement
    assert agreement(np.array([0, 0, 1, -1]), np.array([1, 1, 0, -1])) == 1
    assert agreement(np.array([0, 0, 1, 1]), np.array([0, 0, 0, 0])) == 0.5
    assert agreement(np.array([-1, -1, -1, -1]), np.array([0, 0, 0, -1])) == 0.25
