"""The detectors of covey.anomaly, by their definitions and on planted outliers."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import blobs, dense, documents, squared_distances
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.cluster import MeanShift
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, StandardScaler

from covey.anomaly import CentroidDetector, DensityDetector, ReconstructionDetector
from covey.cluster import DBSCAN, KMeans
from covey.mixture import BayesianGaussianMixture, GaussianMixture

DETECTORS = [DensityDetector(), DensityDetector(refit=True), CentroidDetector(), ReconstructionDetector(PCA(2))]
each_detector = pytest.mark.parametrize("detector", DETECTORS, ids=repr)
X = blobs(1000, 4, 3)


@each_detector
@pytest.mark.parametrize("contamination", [0.013, 0.5])
def test_contamination_is_the_share_of_outliers(detector, contamination):
    model = clone(detector).set_params(contamination=contamination, random_state=0)
    verdicts = model.fit_predict(X)
    assert (verdicts == -1).sum() == 1000 * contamination
    assert_array_equal(model.decision_function(X), model.score_samples(X) - model.offset_)
    assert_array_equal(verdicts, np.where(model.decision_function(X) < 0, -1, 1))


@pytest.mark.parametrize("detector", DETECTORS[:3], ids=repr)
@pytest.mark.parametrize(("away", "spread"), [(30, 1), (3000, 1), (30, 0), (3000, 0)])
@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e-9, 0), (1, 1.7e9)])
def test_by_default_outliers_get_no_group_of_their_own(detector, away, spread, unit, shift):
    directions = np.random.default_rng(0).normal(size=(10, 4)) * spread + (1 - spread)
    rows = np.r_[directions / np.linalg.norm(directions, axis=1, keepdims=True) * away, X[10:]] * unit + shift
    verdicts = clone(detector).set_params(contamination=0.02, random_state=0).fit_predict(rows)
    assert_array_equal(verdicts[:10], -1)


@pytest.mark.parametrize(
    "density", [GaussianMixture(3, random_state=0), BayesianGaussianMixture(random_state=0), KernelDensity()]
)
def test_density_by_its_definition(density):
    scores = clone(density).fit(X).score_samples(X)
    assert_array_equal(DensityDetector(density).fit(X).score_samples(X), scores)
    best = X[np.sort(np.argsort(scores)[40:])]
    refitted = DensityDetector(density, contamination=0.04, refit=True).fit(X)
    assert_array_equal(refitted.score_samples(X), clone(density).fit(best).score_samples(X))
    assert not hasattr(density, "n_features_in_")


def test_a_refit_undoes_the_pull_of_the_outliers():
    rows = np.random.default_rng(0).normal(size=(1000, 2)) * np.where(np.arange(1000) < 30, 50, 1)[:, None]
    once, twice = (DensityDetector(GaussianMixture(), contamination=0.03, refit=r).fit(rows) for r in (False, True))
    assert once.estimator_.covariances_.max() > 40
    assert_allclose(twice.estimator_.covariances_[0], np.eye(2), atol=0.15)


@pytest.mark.parametrize("transformer", [PCA(2), make_pipeline(StandardScaler(), PCA(2))], ids=["PCA", "pipeline"])
def test_reconstruction_finds_rows_off_the_plane(transformer):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 2)) @ rng.normal(size=(2, 400)) + rng.normal(size=(3000, 400)) * 0.01
    rows[-30:] = rng.normal(size=(30, 400)) * 0.1  # amid the others
    model = ReconstructionDetector(transformer, contamination=0.01, random_state=0).fit(rows)
    assert_array_equal(np.flatnonzero(model.predict(rows) == -1), np.arange(2970, 3000))
    errors = model.estimator_.inverse_transform(model.estimator_.transform(rows)) - rows
    assert_allclose(model.score_samples(rows), -(errors**2).sum(axis=1), rtol=1e-9)
    assert_array_equal(clone(model).fit(rows).score_samples(rows), model.score_samples(rows))


@pytest.mark.parametrize("form", [sp.csr_array, sp.csr_matrix])
@pytest.mark.parametrize(
    "transformer", [TruncatedSVD(3), make_pipeline(MaxAbsScaler(), FunctionTransformer(lambda rows: rows.sign()))]
)
def test_reconstruction_of_sparse_rows(form, transformer):
    rows = form(documents(200, 50))
    model = ReconstructionDetector(transformer).fit(rows)
    errors = dense(model.estimator_.inverse_transform(model.estimator_.transform(rows))) - dense(rows)
    assert_allclose(model.score_samples(rows), -(errors**2).sum(axis=1))


@pytest.mark.parametrize(
    ("clusterer", "rows"), [(KMeans(3), X + 1.7e9), (MeanShift(bandwidth=3), X[:90]), (None, documents(300, 40))]
)
def test_centroids_by_their_definition(clusterer, rows):
    model = CentroidDetector(clusterer, random_state=0).fit(rows)
    assert_allclose(
        model.score_samples(rows), -np.sqrt(squared_distances(rows, model.estimator_.cluster_centers_).min(axis=1))
    )


def test_centroids_by_the_cosine():
    model = CentroidDetector(KMeans(3, metric="cosine"), random_state=0).fit(X)
    assert_allclose(model.score_samples(X), -cdist(X, model.estimator_.cluster_centers_, "cosine").min(axis=1))


def test_estimators_that_do_not_suit_are_refused():
    with pytest.raises(TypeError, match="cluster_centers_"):
        CentroidDetector(DBSCAN()).fit(X)
    with pytest.raises(TypeError, match="score_samples"):
        DensityDetector(KMeans()).fit(X)
    with pytest.raises(TypeError, match="inverse_transform"):
        ReconstructionDetector(KMeans()).fit(X)
    with pytest.raises(ValueError, match="inverse_transform gave shape"):
        ReconstructionDetector(FunctionTransformer(lambda rows: rows[:, :1])).fit(X)


def test_the_default_reconstruction_finds_rows_off_the_plane():
    rng = np.random.default_rng(0)
    plane, off = np.linalg.qr(rng.normal(size=(6, 6)))[0][:2], rng.normal(size=(400, 6))
    rows = 5 * rng.normal(size=(400, 2)) @ plane + off * np.where(np.arange(400) < 8, 1, 0.01)[:, None]
    detector = ReconstructionDetector(contamination=0.02).fit(rows)
    assert detector.estimator_.n_components_ == 2
    assert np.flatnonzero(detector.predict(rows) < 0).tolist() == list(range(8))
