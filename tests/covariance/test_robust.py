"""MinCovDet and EllipticEnvelope, against the definition and against scikit-learn."""

import numpy as np
import pytest
import sklearn.covariance
from helpers import SEEDS, assert_equal_to_rounding
from hypothesis import given
from hypothesis import strategies as st
from listed import fitted_attributes
from numpy.testing import assert_allclose, assert_array_equal

from covey.covariance import EllipticEnvelope, MinCovDet


def contaminated(n, d, seed=0, away=8.0):
    """A tilted cloud, whose first fifth is moved away."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) @ (np.eye(d) + rng.normal(size=(d, d)) / (3 * d**0.5))
    X[: n // 5] += away
    return X + 1


@pytest.mark.parametrize(
    ("n", "d", "options"),
    [
        (4, 3, {}),
        (41, 1, {}),
        (800, 1, {"support_fraction": 1}),
        (60, 2, {"assume_centered": True}),
        (300, 4, {"support_fraction": 0.7, "store_precision": False}),
        (500, 13, {}),
        (200, 40, {}),
        (501, 2, {"support_fraction": 1}),
        (1499, 3, {}),
        (1500, 5, {"contamination": 0.3}),
        (3100, 9, {}),
    ],
)
def test_same_answer_as_scikit_learn(n, d, options):
    X, Y = contaminated(n, d), contaminated(50, d, seed=1)
    streams = np.random.RandomState(0), np.random.RandomState(0)
    ours = EllipticEnvelope(random_state=streams[0], **options).fit(X)
    theirs = sklearn.covariance.EllipticEnvelope(random_state=streams[1], **options).fit(X)
    assert streams[0].rand() == streams[1].rand()
    assert list(fitted_attributes(ours)) == list(fitted_attributes(theirs))
    assert_equal_to_rounding(fitted_attributes(ours).values(), fitted_attributes(theirs).values(), rtol=1e-9)
    for call in (
        lambda model: [model.mahalanobis(Y), model.mahalanobis(Y[:1]), model.decision_function(Y), model.predict(Y)],
        lambda model: [model.get_precision(), model.score(Y, np.ones(50), np.arange(50))],
        lambda model: [model.error_norm(np.eye(d)), model.error_norm(np.eye(d), "spectral", False, False)],
        lambda model: [model.correct_covariance(X), model.dist_, *model.reweight_covariance(X), model.covariance_],
    ):
        assert_equal_to_rounding(call(ours), call(theirs), rtol=1e-9)


def test_score_and_dtypes_are_scikit_learns():
    X = contaminated(200, 3).astype(np.float32)
    ours, theirs = (cls(random_state=0).fit(X) for cls in (MinCovDet, sklearn.covariance.MinCovDet))
    assert ours.score(X) == pytest.approx(theirs.score(X), rel=1e-6)
    for name, value in fitted_attributes(theirs).items():
        assert np.asarray(getattr(ours, name)).dtype == np.asarray(value).dtype, name


@given(n=st.integers(60, 700), d=st.sampled_from([2, 3, 4, 5, 8, 11]), seed=SEEDS)
def test_the_raw_estimate_is_that_of_the_rows_nearest_to_it(n, d, seed):
    X = contaminated(n, d, seed)
    model = MinCovDet(random_state=seed).fit(X)
    inside = X[model.raw_support_]
    assert_allclose(model.raw_location_, inside.mean(axis=0), atol=1e-12)
    assert_allclose(model.raw_covariance_, np.cov(inside.T, bias=True), atol=1e-12)
    gaps = X - model.raw_location_
    squares = (gaps * np.linalg.solve(model.raw_covariance_, gaps.T).T).sum(axis=1)
    assert squares[model.raw_support_].max() <= squares[~model.raw_support_].min()


@pytest.mark.parametrize("n", [200, 2000])
@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-9, 0), (1e100, 0), (1e-100, 0), ([1e-12, 1, 1e12], 0), (1, [1.7e9, 0, -3e10])]
)
def test_units_and_offsets_change_no_verdict(n, scale, shift):
    X = np.round(contaminated(n, 3) * 2**16) / 2**16
    plain, moved = (EllipticEnvelope(random_state=0).fit(x) for x in (X, X * scale + shift))
    assert_array_equal(moved.raw_support_, plain.raw_support_)
    assert_array_equal(moved.predict(X * scale + shift), plain.predict(X))
    assert_allclose(moved.dist_, plain.dist_, rtol=1e-4, atol=1e-4)
    assert_allclose(moved.covariance_ / scale / np.c_[scale], plain.covariance_, rtol=1e-6)


def test_one_column_in_tiny_units():
    X = contaminated(300, 1)
    assert_allclose(MinCovDet().fit(X * 1e-12).dist_, MinCovDet().fit(X).dist_, rtol=1e-9)


@pytest.mark.parametrize("n", [300, 2000])
@pytest.mark.parametrize("away", [1e4, 1e9, 1e14])
def test_outliers_of_any_size_are_left_out(n, away):
    X = contaminated(n, 3, away=away)
    model = MinCovDet(random_state=0).fit(X)
    assert not model.support_[: n // 5].any()
    assert_allclose(model.covariance_, np.cov(X[n // 5 :].T), atol=0.25)


@pytest.mark.parametrize("n", [300, 2000])
@pytest.mark.parametrize("extra", ["zeros", "constant", "copy", "sum"])
@pytest.mark.filterwarnings("ignore:.*not full rank")
def test_a_column_that_adds_nothing_does_not_spoil_the_search(n, extra):
    X = contaminated(n, 3)
    X = np.c_[X, {"zeros": np.zeros(n), "constant": np.full(n, 0.1), "copy": X[:, 0], "sum": X.sum(axis=1)}[extra]]
    model = EllipticEnvelope(contamination=0.2, random_state=0).fit(X)
    assert_array_equal(model.predict(X) == -1, np.arange(n) < n // 5)
    kept = X[model.support_, :3]
    gaps = X[:, :3] - kept.mean(axis=0)
    assert_allclose(model.dist_, (gaps @ np.linalg.inv(model.covariance_[:3, :3]) * gaps).sum(axis=1), rtol=1e-7)


def test_dependent_columns_get_a_warning():
    with pytest.warns(UserWarning, match="not full rank"):
        MinCovDet(random_state=0).fit(contaminated(100, 2)[:, [0, 1, 1]])


@pytest.mark.parametrize("n", [200, 1600])
def test_a_column_that_is_constant_in_most_rows(n):
    """Determinants then reach zero, and the search stops where scikit-learn's does."""
    X = np.c_[contaminated(n, 2), np.random.default_rng(1).random(n) < 0.15]
    ours, theirs = (cls(random_state=0).fit(X) for cls in (MinCovDet, sklearn.covariance.MinCovDet))
    assert_array_equal(ours.raw_support_, theirs.raw_support_)
    assert_allclose(ours.dist_, theirs.dist_, rtol=1e-8)


@pytest.mark.parametrize("d", [1, 3])
def test_what_cannot_work_is_refused(d):
    X = contaminated(40, d)
    for rows in np.ones((40, d)), np.where(np.arange(40)[:, None] < 3, X, 0.1):
        with pytest.raises(ValueError, match=r"all equal.*Raise support_fraction"):
            MinCovDet(random_state=0).fit(rows)
    with pytest.raises(ValueError, match="leaves none"):
        MinCovDet(support_fraction=0.01).fit(X)
    model = EllipticEnvelope().fit(X)
    model.location_ = np.ones(5)
    with pytest.raises(ValueError, match="location_"):
        model.predict(X)


@pytest.mark.filterwarnings("ignore:The columns of X are not independent")
@pytest.mark.parametrize("rank", [1, 2, 10])
def test_distances_under_a_very_singular_precision_are_those_of_the_definition(rank):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, rank)) @ rng.normal(size=(rank, 40))
    model = EllipticEnvelope(random_state=0).fit(X)
    gaps = X - model.location_
    expected = np.einsum("ij,jk,ik->i", gaps, np.linalg.pinv(model.covariance_, 1e-10), gaps)
    assert_allclose(model.mahalanobis(X), expected, rtol=1e-8)
