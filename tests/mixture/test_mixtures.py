"""Both mixtures, against EM by the definition and against scikit-learn."""

import numpy as np
import pytest
import sklearn.mixture
from helpers import SEEDS, assert_equal_to_rounding, assert_identical, blobs, peak_bytes
from hypothesis import given
from hypothesis import strategies as st
from listed import fitted_attributes
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import solve_triangular
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from covey.mixture import BayesianGaussianMixture, GaussianMixture

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

KINDS = ["full", "tied", "diag", "spherical"]
STARTS = ["kmeans", "k-means++", "random", "random_from_data"]
each_kind = pytest.mark.parametrize("kind", KINDS)
each_class = pytest.mark.parametrize("cls", [GaussianMixture, BayesianGaussianMixture])


def tilted(n, d, seed=0, spread=1.5):
    return blobs(n, d, 4, spread, seed) @ (np.eye(d) + np.random.default_rng(seed).normal(size=(d, d)) / (3 * d**0.5))


def as_matrices(values, kind, k, d):
    if kind in ("full", "tied"):
        return np.broadcast_to(values, (k, d, d))
    return values.reshape(k, -1, 1) * np.eye(d)


def log_joint(X, weights, means, covariances):
    """log(weight * density) for each row and component."""
    columns = []
    for weight, mean, covariance in zip(weights, means, covariances, strict=True):
        root = np.linalg.cholesky(covariance)
        squares = (solve_triangular(root, (X - mean).T, lower=True) ** 2).sum(axis=0)
        columns.append(np.log(weight) - np.log(root.diagonal() * np.sqrt(2 * np.pi)).sum() - squares / 2)
    return np.transpose(columns)


def log_joint_of(model, X):
    covariances = as_matrices(model.covariances_, model.covariance_type, *model.means_.shape)
    return log_joint(X, model.weights_, model.means_, covariances)


def step_by_definition(model, X, row_weights):
    joint = log_joint_of(model, X)
    shares = np.exp(joint - logsumexp(joint, axis=1, keepdims=True)) * row_weights[:, None]
    counts, d = shares.sum(axis=0), X.shape[1]
    means = np.array([np.average(X - mean, 0, r) + mean for r, mean in zip(shares.T, model.means_, strict=True)])
    full = np.array([(X - m).T * r @ (X - m) / r.sum() for r, m in zip(shares.T, means, strict=True)])
    full += model.reg_covar * np.eye(d)
    diagonals = full.diagonal(0, 1, 2)
    forms = {"full": full, "tied": np.average(full, 0, counts), "diag": diagonals, "spherical": diagonals.mean(axis=1)}
    return counts / counts.sum(), means, forms[model.covariance_type]


@given(
    kind=st.sampled_from(KINDS),
    n=st.integers(250, 900),
    d=st.sampled_from([1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 20, 21, 33, 41]),
    k=st.integers(1, 7),
    weighted=st.booleans(),
    seed=SEEDS,
)
def test_a_step_is_that_of_the_definition(kind, n, d, k, weighted, seed):
    X = tilted(n, d, seed)
    weights = np.random.default_rng(seed).random(n) * 3 if weighted else None
    options = {"covariance_type": kind, "reg_covar": 1e-3, "max_iter": 1, "warm_start": True, "random_state": seed}
    model = GaussianMixture(k, **options).fit(X, sample_weight=weights)
    joint = log_joint_of(model, X)
    densities = logsumexp(joint, axis=1)
    assert_allclose(model.score_samples(X), densities, rtol=1e-11, atol=1e-11)
    assert_allclose(model.predict_proba(X), np.exp(joint - densities[:, None]), rtol=1e-8, atol=1e-290)
    assert_array_equal(model.predict(X), joint.argmax(axis=1))
    expected = step_by_definition(model, X, weights if weighted else np.ones(n))
    model.fit(X, sample_weight=weights)
    assert_equal_to_rounding([model.weights_, model.means_, model.covariances_], expected, rtol=1e-10)
    assert model.lower_bound_ == pytest.approx(np.average(densities, weights=weights), rel=1e-11)


def assert_as_scikit_learn(cls, X, rtol=1e-7, **options):
    ours, theirs = cls(**options), getattr(sklearn.mixture, cls.__name__)(**options)
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X), strict=True)
    mine, reference = fitted_attributes(ours), fitted_attributes(theirs)
    assert list(mine) == list(reference)
    assert_equal_to_rounding(map(np.ravel, mine.values()), list(map(np.ravel, reference.values())), rtol)
    for method in "score_samples", "predict_proba", "score", "bic", "aic":
        if hasattr(theirs, method):
            assert_equal_to_rounding([getattr(ours, method)(X + 0.1)], [getattr(theirs, method)(X + 0.1)], rtol)
    return ours, theirs


@each_class
@each_kind
@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("d", [2, 9])
def test_same_answer_as_scikit_learn(cls, kind, start, d):
    options = {"covariance_type": kind, "init_params": start, "n_init": 2, "max_iter": 25, "random_state": 3}
    ours, theirs = assert_as_scikit_learn(cls, tilted(600, d), n_components=6, **options)
    assert_equal_to_rounding(ours.sample(50), theirs.sample(50), rtol=1e-6)


@each_class
@each_kind
@pytest.mark.parametrize("start", ["kmeans", "random"])
def test_one_component(cls, kind, start):
    assert_as_scikit_learn(cls, tilted(300, 7), covariance_type=kind, init_params=start, n_init=2, random_state=0)


@each_class
@each_kind
@pytest.mark.parametrize("tol", [0, 1e-3])
def test_one_component_takes_scikit_learns_steps_and_draws(cls, kind, tol):
    streams, X = [np.random.RandomState(5) for _ in range(2)], tilted(12, 3)
    options = {"covariance_type": kind, "tol": tol, "max_iter": 4, "n_init": 2}
    ours = cls(random_state=streams[0], **options).fit(X)
    theirs = getattr(sklearn.mixture, cls.__name__)(random_state=streams[1], **options).fit(X)
    assert_allclose(ours.lower_bounds_, np.ravel(theirs.lower_bounds_), rtol=1e-10)
    assert ours.weights_.tolist() == [1]
    assert streams[0].random_sample() == streams[1].random_sample()


@pytest.mark.parametrize("kind", ["full", "tied"])
@pytest.mark.parametrize("d", [257, 262])
def test_densities_of_very_wide_rows_by_definition(kind, d):
    X = blobs(1100, d)
    model = GaussianMixture(2, covariance_type=kind, max_iter=2, reg_covar=0.1, random_state=0).fit(X)
    parts = zip(model.weights_, model.means_, np.broadcast_to(model.covariances_, (2, d, d)), strict=True)
    lines = [np.log(weight) + multivariate_normal(mean, matrix).logpdf(X[:75]) for weight, mean, matrix in parts]
    assert_allclose(model.score_samples(X[:75]), np.logaddexp(*lines), rtol=1e-11)


@each_kind
def test_wide_rows(kind):
    assert_as_scikit_learn(
        GaussianMixture, tilted(900, 130, spread=0.2), n_components=3, covariance_type=kind, random_state=0
    )


@each_kind
@pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
def test_given_priors(kind, prior):
    covariance = {"diag": [1.0, 2, 3], "spherical": 2.5}.get(kind, np.eye(3) + 0.3)
    priors = {"weight_concentration_prior": 0.01, "mean_precision_prior": 0.3, "degrees_of_freedom_prior": 2.5}
    priors |= {"mean_prior": [1, 0, -1], "covariance_prior": covariance, "weight_concentration_prior_type": prior}
    assert_as_scikit_learn(
        BayesianGaussianMixture, tilted(300, 3), n_components=9, covariance_type=kind, random_state=0, **priors
    )


@each_kind
@pytest.mark.parametrize("parts", ["w", "m", "p", "wm", "mp", "wmp"])
def test_given_starts(kind, parts):
    X = tilted(400, 3)
    other = GaussianMixture(3, covariance_type=kind, random_state=9).fit(X[:100])
    names = {"w": "weights", "m": "means", "p": "precisions"}
    given = {f"{names[part]}_init": getattr(other, f"{names[part]}_") for part in parts}
    assert_as_scikit_learn(GaussianMixture, X, n_components=3, covariance_type=kind, random_state=0, **given)


@each_kind
def test_a_component_that_starts_far_from_every_row(kind):
    """Its responsibilities are all negligible beside the others', and still decide where it goes."""
    X = tilted(300, 2, spread=0.1)
    start = {"means_init": [X.mean(axis=0), [12, 0]], "weights_init": [0.5, 0.5], "max_iter": 1}
    precisions = {"full": [np.eye(2)] * 2, "tied": np.eye(2), "diag": np.ones((2, 2)), "spherical": np.ones(2)}[kind]
    ours, theirs = (
        cls(2, covariance_type=kind, precisions_init=precisions, **start).fit(X)
        for cls in (GaussianMixture, sklearn.mixture.GaussianMixture)
    )
    assert theirs.weights_[1] < 1e-14
    assert_allclose(ours.weights_, theirs.weights_, rtol=1e-9)
    assert_allclose(ours.means_, theirs.means_, rtol=1e-9)


@each_class
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dtypes_are_scikit_learns(cls, dtype):
    X = tilted(200, 3).astype(dtype)
    ours, theirs = (c(n_components=2, random_state=0).fit(X) for c in (cls, getattr(sklearn.mixture, cls.__name__)))
    for name, value in fitted_attributes(theirs).items():
        assert np.asarray(getattr(ours, name)).dtype == np.asarray(value).dtype, name
    for rows in X.astype(np.float32), X.astype(np.float64):
        for method in "predict", "predict_proba", "score_samples":
            assert getattr(ours, method)(rows).dtype == getattr(theirs, method)(rows).dtype


@given(kind=st.sampled_from(KINDS), start=st.sampled_from(STARTS), d=st.integers(1, 7), seed=SEEDS)
def test_the_likelihood_never_falls(kind, start, d, seed):
    X = tilted(400, d, seed)
    options = {"covariance_type": kind, "init_params": start, "reg_covar": 1e-12, "tol": 0, "max_iter": 15}
    model = GaussianMixture(3, random_state=seed, **options).fit(X)
    assert np.diff([*model.lower_bounds_, model.score(X)]).min() > -1e-9


@each_kind
def test_the_bayesian_bound_never_falls(kind):
    model = BayesianGaussianMixture(
        n_components=6, covariance_type=kind, reg_covar=0, tol=0, max_iter=40, random_state=0
    )
    assert np.diff(model.fit(tilted(500, 2, spread=4)).lower_bounds_).min() > -1e-8


@each_kind
@pytest.mark.parametrize("d", [1, 2])
def test_the_density_integrates_to_one(kind, d):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(tilted(500, d))
    axis, step = np.linspace(-20, 20, 401, retstep=True)
    grid = np.stack(np.meshgrid(*[axis] * d), axis=-1).reshape(-1, d)
    assert np.exp(model.score_samples(grid)).sum() * step**d == pytest.approx(1, abs=1e-9)


@each_class
@each_kind
@pytest.mark.parametrize("start", ["kmeans", "k-means++"])
@pytest.mark.parametrize("d", [2, 7])
def test_integer_weights_equal_repeated_rows(cls, kind, start, d):
    X, weights = tilted(300, d, spread=4), np.random.default_rng(1).integers(0, 4, 300)
    options = {"n_components": 4, "covariance_type": kind, "init_params": start, "max_iter": 20, "random_state": 0}
    weighted, repeated = cls(**options).fit(X, sample_weight=weights), cls(**options).fit(X.repeat(weights, axis=0))
    assert_equal_to_rounding(fitted_attributes(weighted).values(), fitted_attributes(repeated).values(), rtol=1e-8)
    for method in {"score", "bic", "aic"} & set(dir(cls)):
        expected = getattr(repeated, method)(X.repeat(weights, axis=0))
        assert getattr(weighted, method)(X, sample_weight=weights) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_of_the_weights_changes_nothing(start, scale):
    X, weights = tilted(300, 3), np.random.default_rng(1).integers(0, 4, 300) * 1.0
    plain, scaled = (
        GaussianMixture(3, init_params=start, tol=0, max_iter=8, random_state=0).fit(X, sample_weight=w)
        for w in (weights, weights * scale)
    )
    assert_equal_to_rounding([scaled.means_, scaled.covariances_], [plain.means_, plain.covariances_], rtol=1e-8)


@each_class
@each_kind
def test_warm_start_goes_on_from_the_last_fit(cls, kind):
    X, options = tilted(300, 3).astype(np.float32), {"n_components": 3, "covariance_type": kind, "random_state": 0}
    stepped = cls(max_iter=2, tol=0, warm_start=True, **options).fit(X).fit(X).fit(X)
    at_once = cls(max_iter=6, tol=0, **options).fit(X)
    assert_equal_to_rounding([stepped.means_, stepped.precisions_], [at_once.means_, at_once.precisions_], rtol=1e-12)
    with pytest.raises(ValueError, match="warm_start"):
        stepped.fit(X[:, :2])


@each_class
@each_kind
def test_float32_far_from_zero_fits_as_its_float64_copy(cls, kind):
    X = (tilted(800, 3) + 2e6).astype(np.float32)
    single, double = (cls(n_components=4, covariance_type=kind, random_state=0).fit(x) for x in (X, X.astype(float)))
    for name in "means_", "covariances_", "weights_":
        assert_array_equal(getattr(single, name), getattr(double, name).astype(getattr(single, name).dtype))
    assert_array_equal(single.score_samples(X.astype(float)), double.score_samples(X))


@each_class
@each_kind
@pytest.mark.parametrize("start", STARTS)
def test_a_shift_moves_only_the_means(cls, kind, start):
    X = np.round(tilted(500, 5, spread=3) * 1024) / 1024
    X -= np.round(X.mean(axis=0) * 1024) / 1024
    options = {"n_components": 3, "covariance_type": kind, "init_params": start, "max_iter": 5, "random_state": 0}
    near, far = cls(**options).fit(X), cls(**options).fit(X + 1.7e9)
    slack = 1e-3 if kind == "tied" and start not in ("kmeans", "random") else 1e-4  # that start depends on the origin
    assert_allclose(far.means_ - 1.7e9, near.means_, atol=slack)
    assert_equal_to_rounding([far.covariances_], [near.covariances_], rtol=slack)


@each_kind
@pytest.mark.parametrize("d", [2, 6, 24])
def test_groups_far_apart_keep_their_digits(kind, d):
    X = tilted(600, d, spread=0) + np.repeat([0, 1e9, -3e11], 200)[:, None]
    model = GaussianMixture(3, covariance_type=kind, max_iter=1, warm_start=True, random_state=0).fit(X)
    assert_allclose(model.score_samples(X), logsumexp(log_joint_of(model, X), axis=1), rtol=1e-10)
    expected = step_by_definition(model, X, np.ones(600))[2]
    assert_equal_to_rounding([model.fit(X).covariances_], [expected], rtol=1e-8)


@each_kind
def test_a_start_far_from_the_rows_costs_no_digits(kind):
    X = tilted(300, 6) * 1e-2
    model = GaussianMixture(covariance_type=kind, means_init=np.full((1, 6), 1e7), max_iter=1).fit(X)
    assert_equal_to_rounding([model.covariances_], [GaussianMixture(covariance_type=kind).fit(X).covariances_], 1e-10)


@each_kind
@pytest.mark.parametrize("offset", [0, 0.1, 1.7e9])
def test_a_collapsed_component_is_named_with_the_remedy(kind, offset):
    X = np.repeat([[0.0, 0.3], [5.1, 1], [9, 7.7]], 30, axis=0) + offset
    with pytest.raises(ValueError, match=r"has collapsed: .* do not vary in column 0.* Raise reg_covar"):
        GaussianMixture(3, covariance_type=kind, reg_covar=0, random_state=0).fit(X)
    assert np.isfinite(GaussianMixture(3, covariance_type=kind, random_state=0).fit(X).score(X))


@pytest.mark.parametrize("d", [31, 32, 33, 37, 64, 97, 203])
def test_factors_of_any_width(d):
    X = blobs(4 * d, d) @ np.random.default_rng(0).normal(size=(d, d))
    model = GaussianMixture(reg_covar=1).fit(X)
    inverse = np.linalg.inv(np.cov(X.T, bias=True) + np.eye(d))
    factor = np.linalg.cholesky(inverse[::-1, ::-1])[::-1, ::-1]
    assert_equal_to_rounding([model.precisions_[0], model.precisions_cholesky_[0]], [inverse, factor], 1e-10)
    started = GaussianMixture(precisions_init=model.precisions_, max_iter=0).fit(X)
    assert_equal_to_rounding([started.precisions_cholesky_[0]], [factor], 1e-10)


def test_columns_that_depend_on_one_another():
    X = tilted(200, 2)[:, [0, 1, 0]]
    with pytest.raises(ValueError, match=r"Component 0 has collapsed.*depend on one another"):
        GaussianMixture(reg_covar=0).fit(X)
    assert np.isfinite(GaussianMixture(2, random_state=0).fit(X * 1e8).score(X * 1e8))


@each_kind
def test_a_model_put_together_by_hand(kind):
    X = tilted(300, 3)
    fitted, model = (
        GaussianMixture(2, covariance_type=kind, random_state=0).fit(X),
        GaussianMixture(2, covariance_type=kind),
    )
    model.weights_, model.means_ = fitted.weights_.tolist(), fitted.means_
    model.precisions_cholesky_ = (np.linalg.cholesky if kind in ("full", "tied") else np.sqrt)(fitted.precisions_)
    assert_allclose(model.score_samples(X), fitted.score_samples(X), rtol=1e-12)
    for name in "weights_", "means_", "precisions_cholesky_":
        kept = getattr(model, name)
        setattr(model, name, np.asarray(kept)[..., :1])
        with pytest.raises(ValueError, match=name):
            model.predict(X)
        setattr(model, name, kept)


def test_a_changed_attribute_of_a_float32_model_is_used():
    X = tilted(300, 3).astype(np.float32)
    model = GaussianMixture(2, random_state=0).fit(X)
    before = model.score_samples(X)
    model.means_ += 8
    assert_allclose(model.score_samples(X + 8), before, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", KINDS[:2])
def test_wide_factors_that_change_between_calls_are_used(kind, dtype):
    X = tilted(500, 200).astype(dtype)
    model = GaussianMixture(covariance_type=kind, random_state=0).fit(X)
    before, factor = model.score_samples(X), model.precisions_cholesky_.reshape(200, 200)
    for place in (199, 199), (190, 3):  # the second leaves the triangle
        factor[place] += 2
        whitened = (X - model.means_.astype(np.float64)) @ factor
        right = (
            np.linalg.slogdet(factor.astype(np.float64))[1] - (whitened**2).sum(axis=1) / 2 - 100 * np.log(2 * np.pi)
        )
        assert_allclose(model.score_samples(X[:1]), right[:1], rtol=1e-6)
        assert_allclose(model.score_samples(X), right, rtol=1e-6)
    assert_array_equal(model.fit(X).score_samples(X), before)


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("d", [7, 65, 70, 96])
def test_a_row_scores_the_same_alone(d, kind):
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(X := tilted(300, d))
    for count in range(1, 10):
        assert_array_equal(model.score_samples(X[:count]), model.score_samples(X)[:count])


def test_one_wide_covariance_does_not_depend_on_the_threads():
    X = tilted(500, 420)
    with threadpool_limits(1):
        alone = GaussianMixture().fit(X)
    assert_allclose(alone.precisions_[0] @ alone.covariances_[0], np.eye(420), atol=1e-10)
    with threadpool_limits(3):
        assert_array_equal(GaussianMixture().fit(X).precisions_, alone.precisions_)


def test_rows_too_far_for_any_density_still_get_probabilities():
    model = GaussianMixture(2, reg_covar=1e-300, random_state=0).fit(tilted(100, 2) * 1e-100)
    assert model.predict_proba([[1e140, 0]]).sum() == 1
    assert model.score_samples([[1e140, 0]]) < -1e290


@pytest.mark.parametrize("start", STARTS)
def test_a_fit_holds_no_array_of_rows_by_components(start):
    X = tilted(100_000, 2)
    with threadpool_limits(2, user_api="openmp"):
        peak = peak_bytes(lambda: GaussianMixture(100, init_params=start, max_iter=2, random_state=0).fit(X))
    assert peak < 100_000 * 100 * 8 / 6


def test_no_iterations_and_too_few():
    X = tilted(200, 2)
    ours, theirs = (
        cls(3, max_iter=0, random_state=0).fit(X) for cls in (GaussianMixture, sklearn.mixture.GaussianMixture)
    )
    assert_identical([ours.n_iter_, ours.lower_bound_, ours.converged_], [theirs.n_iter_, theirs.lower_bound_, False])
    assert_allclose(ours.covariances_, theirs.covariances_)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        GaussianMixture(3, max_iter=1).fit(X)


@pytest.mark.parametrize(
    ("cls", "name", "value"),
    [
        (GaussianMixture, "weights_init", [0.5, 0.6]),
        (GaussianMixture, "weights_init", [1.5, -0.5]),
        (GaussianMixture, "means_init", np.ones((2, 3))),
        (GaussianMixture, "means_init", np.full((2, 2), np.nan)),
        (GaussianMixture, "precisions_init", [[[1, 2], [2, 1]]] * 2),
        (GaussianMixture, "precisions_init", [[[1, 0.5], [0, 1]]] * 2),
        (BayesianGaussianMixture, "degrees_of_freedom_prior", 1),
        (BayesianGaussianMixture, "mean_prior", [0]),
        (BayesianGaussianMixture, "covariance_prior", -np.eye(2)),
        (BayesianGaussianMixture, "covariance_prior", 2.0),
    ],
)
def test_bad_starts_and_priors(cls, name, value):
    with pytest.raises(ValueError, match=name):
        cls(n_components=2, **{name: value}).fit(tilted(50, 2))


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("k", [1, 2])
def test_variances_that_would_underflow_are_refused(start, k):
    with pytest.raises(ValueError, match="too small"):
        GaussianMixture(k, init_params=start, reg_covar=0).fit(tilted(100, 2) * 1e-160)


def test_what_cannot_fit_is_refused():
    with pytest.raises(ValueError, match="n_components=9"):
        GaussianMixture(9).fit(tilted(8, 2))
    with pytest.raises(ValueError, match="sample_weight leaves 1 rows"):
        GaussianMixture(2).fit(tilted(3, 2), sample_weight=[0, 0, 1])
    with pytest.raises(MemoryError, match=r"GB.*'diag'"):
        GaussianMixture(2).fit(np.ones((2, 10**6)))


def test_a_mixture_whose_components_are_all_removed_is_refused():
    X = blobs(50, 2)
    model = GaussianMixture(random_state=0).fit(X)
    for name in "means_", "precisions_cholesky_", "weights_":
        setattr(model, name, getattr(model, name)[:0])
    with pytest.raises(ValueError, match="means_ has no rows"):
        model.predict(X)
