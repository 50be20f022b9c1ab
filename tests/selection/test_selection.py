import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import SEEDS, awkward_data, blobs, distances_in_order, silhouettes_by_definition
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn import cluster, metrics, mixture
from sklearn.datasets import make_circles, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from covey._core.validation import check_rows
from covey.cluster import DBSCAN, AgglomerativeClustering, KMeans, SpectralClustering
from covey.metrics import _labellings
from covey.metrics._labellings import silhouette_scores
from covey.selection import k_distances, select_k, suggest_eps

CENTRES = np.array([[0, 0, 0], [9, 0, 0], [0, 9, 0], [0, 0, 9], [9, 9, 9]])
X = CENTRES[np.arange(700) % 5] + np.random.default_rng(0).normal(size=(700, 3))


def scores_of(X, labellings, metric="euclidean"):
    return silhouette_scores(check_rows(X, keep_numbers=True), labellings, metric, lambda *_: None)


@given(awkward_data, st.lists(st.integers(2, 40), min_size=2, max_size=6), SEEDS)
def test_shared_silhouettes_by_definition(X, ks, seed):
    rng, distances = np.random.default_rng(seed), distances_in_order(X, X)
    labellings = [rng.permutation(np.arange(len(X)) % min(k, len(X) - 1)) * 3 - 5 for k in ks]
    expected = [silhouettes_by_definition(distances, labels).mean() for labels in labellings]
    assert_allclose(scores_of(X, labellings), expected, atol=1e-6 if X.dtype == np.float32 else 1e-11)


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "canberra", "minkowski", "precomputed", "sparse"])
@pytest.mark.parametrize("most_clusters", [9, 1024])
def test_shared_silhouettes_are_scikit_learns(metric, most_clusters, monkeypatch):
    monkeypatch.setattr(_labellings, "_MOST_CLUSTERS", most_clusters)
    wide = sp.csr_array(np.pad(X, [(0, 0), (0, 40)]))
    rows, metric = {"precomputed": (cdist(X, X), metric), "sparse": (wide, "euclidean")}.get(metric, (X, metric))
    labellings = [KMeans(k, random_state=0).fit_predict(X) for k in (1, 2, 3, 4, 5, 12)]
    expected = [metrics.silhouette_score(rows, labels, metric=metric) for labels in labellings[1:]]
    assert_allclose(scores_of(rows, labellings, metric), [np.nan, *expected], atol=1e-9)


def test_each_pair_is_measured_once_for_all_k():
    calls = []

    def metric(a, b):
        calls.append(1)
        return abs(a[0] - b[0])

    found = select_k(X[:300], range(2, 9), metric=metric, random_state=0)
    assert len(calls) == 300 * 299 // 2
    assert found.scores[1] == pytest.approx(metrics.silhouette_score(X[:300, :1], found.models[3].labels_))


@pytest.mark.parametrize("criterion", ["silhouette", "elbow", "bic", "aic"])
@pytest.mark.parametrize("estimator", [None, KMeans(n_init=3), AgglomerativeClustering(), mixture.GaussianMixture()])
def test_planted_clusters_are_counted(criterion, estimator):
    found = select_k(X, range(1, 6 if criterion == "aic" else 10), estimator, criterion=criterion, random_state=0)
    assert found.best_k == 5
    assert found.best_model is found.models[5]
    assert list(found.models) == found.ks.tolist()


def test_scores_are_those_of_the_usual_loop():
    ks, options = [6, 2, 4], {"n_init": 3, "random_state": 0}
    means = [cluster.KMeans(k, **options).fit(X) for k in sorted(ks)]
    mixtures = [mixture.GaussianMixture(k, **options).fit(X) for k in sorted(ks)]
    expected = {
        "silhouette": [metrics.silhouette_score(X, m.labels_, sample_size=400, random_state=0) for m in means],
        "elbow": [model.inertia_ for model in means],
        "bic": [model.bic(X) for model in mixtures],
        "aic": [model.aic(X) for model in mixtures],
    }
    for criterion, scores in expected.items():
        assert_allclose(select_k(X, ks, criterion=criterion, sample_size=400, random_state=0).scores, scores)


def test_the_bic_of_plain_clusters_by_definition():
    found = select_k(X, [4], AgglomerativeClustering(), criterion="bic")
    labels = found.best_model.labels_
    gaps = X - np.array([X[labels == j].mean(axis=0) for j in range(4)])[labels]
    likelihood = norm.logpdf(gaps, scale=gaps.std()).sum() + np.log(np.bincount(labels)[labels] / len(X)).sum()
    assert found.scores[0] == pytest.approx(-2 * likelihood + (4 * 3 + 3 + 1) * np.log(len(X)))


def test_a_pipeline_is_scored_where_it_clusters():
    frame = pd.DataFrame(X * [1, 1000, 1e-3], columns=list("abc"))
    found = select_k(frame, range(2, 8), make_pipeline(StandardScaler(), KMeans(n_init=3)), random_state=0)
    labels = found.best_model.predict(frame)
    assert found.best_k == 5
    assert found.scores[3] == pytest.approx(metrics.silhouette_score(StandardScaler().fit_transform(frame), labels))


def test_the_metric_is_the_estimators():
    found = select_k(X, [3, 4], KMeans(metric="cosine"), random_state=0)
    assert found.scores[0] == pytest.approx(metrics.silhouette_score(X, found.models[3].labels_, metric="cosine"))


def test_progress(capsys):
    heard = []
    select_k(X, range(2, 6), progress=lambda stage, done, total: heard.append((stage, done / total)))
    assert heard == sorted(heard)
    assert {("fits", 0.25), ("fits", 1), ("silhouettes", 1)} < set(heard)
    assert capsys.readouterr() == ("", "")
    select_k(X, range(2, 6), progress=True)
    assert "silhouettes: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"ks": ks}, "ks must list") for ks in ([], 5, [0, 2], [2.5], "23")),
        ({"ks": [2, 701]}, "only 700 rows"),
        ({"ks": [1]}, "at least 2 clusters"),
        ({"ks": [2, 3], "criterion": "elbow"}, "three ks"),
        ({"criterion": "gap"}, "'criterion'"),
        ({"estimator": DBSCAN()}, "DBSCAN has neither"),
        ({"estimator": SpectralClustering(affinity="precomputed")}, "must hold distances"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        select_k(X, **options)


@given(awkward_data, st.integers(2, 12))
def test_k_distances_by_definition(X, min_samples):
    assert_allclose(k_distances(X, min_samples), np.sort(distances_in_order(X, X))[:, min_samples - 1], rtol=1e-14)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", ["moons", "circles", "blobs"])
def test_the_suggested_eps_finds_the_shapes(shape, seed):
    rows, truth = {
        "moons": make_moons(1000, noise=0.05, random_state=seed),
        "circles": make_circles(1000, noise=0.05, factor=0.5, random_state=seed),
        "blobs": (CENTRES[np.arange(1000) % 5] + blobs(1000, 3, 1, seed=seed), np.arange(1000) % 5),
    }[shape]
    eps = suggest_eps(rows)
    assert metrics.adjusted_rand_score(truth, DBSCAN(eps).fit_predict(rows)) > 0.9
    assert suggest_eps(rows * 2.0**-30) == eps * 2.0**-30
    assert suggest_eps(np.vstack([rows, rows[:1] + 1e6])) == pytest.approx(eps, rel=0.1)


def test_eps_among_repeated_rows():
    assert_array_equal(k_distances(X[:9].repeat(5, axis=0)), 0)
    with pytest.raises(ValueError, match="copies"):
        suggest_eps(X[:9].repeat(5, axis=0))
    assert suggest_eps(np.vstack([X, X[:1].repeat(5000, axis=0)])) > 0.5
    with pytest.raises(ValueError, match="more than the 4 rows"):
        suggest_eps(X[:4])
