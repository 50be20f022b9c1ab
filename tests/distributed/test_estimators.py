"""On any blocks, the answer is that of one machine. These use Dask's local scheduler."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from helpers import SEEDS, assert_equal_to_rounding, assert_identical, awkward_data, blobs, peak_bytes
from hypothesis import given, settings
from hypothesis import strategies as st
from listed import ESTIMATORS
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from spread import FORMS, frame, table, uneven, unknown

from covey import distributed
from covey.distributed import (
    DBSCAN,
    PCA,
    GaussianMixture,
    IsolationForest,
    KMeans,
    _blocks,
    _forest,
    _partition,
    lazily,
)
from covey.selection import k_distances

X = blobs(1500, 4, centres=5, spread=1.5)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(X)) * (np.arange(len(X)) > 500)
FAR = np.vstack([X[:3], X[:2] + 90])  # a start that leaves clusters empty
PRECISIONS = {
    "full": np.tile(np.eye(4), (3, 1, 1)),
    "tied": np.eye(4),
    "diag": np.ones((3, 4)),
    "spherical": np.ones(3),
}
MODELS = {
    "KMeans": KMeans(5, init=X[:5], max_iter=12),
    "KMeans-empty": KMeans(5, init=FAR, max_iter=6),
    "KMeans-cosine": KMeans(5, init=X[:5], max_iter=6, metric="cosine", tol=0.01),
    **{
        f"GaussianMixture-{kind}": GaussianMixture(
            3, covariance_type=kind, tol=0.02, means_init=X[:3], weights_init=[0.5, 0.25, 0.25], precisions_init=start
        )
        for kind, start in PRECISIONS.items()
    },
    "PCA": PCA(0.8, whiten=True),
    "PCA-randomized": PCA(1, svd_solver="randomized", n_oversamples=1, iterated_power=2, random_state=0),
    "IsolationForest": IsolationForest(n_estimators=7, contamination=0.07, max_features=3, random_state=0),
    "DBSCAN": DBSCAN(0.9),
}
LAZY = ("predict", "transform", "score_samples", "predict_proba", "decision_function", "explain")


@pytest.fixture(autouse=True)
def _no_threads():
    with dask.config.set(scheduler="sync"):
        yield


def on_one_machine(model):
    return type(model).__bases__[-1](**model.get_params())


def answers(model, rows):
    names = sorted(name for name in vars(model) if name.endswith("_") and name[0] != "_" and "names" not in name)
    lazy = [getattr(model, name)(rows) for name in LAZY if hasattr(model, name)]
    scores = [getattr(model, name)(rows) for name in ("score", "bic") if hasattr(model, name)]
    return dask.compute(*(getattr(model, name) for name in names), *lazy, *scores)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", MODELS)
def test_same_as_one_machine(name, form):
    rows, expected = FORMS[form](X), answers(on_one_machine(MODELS[name]).fit(X), X)
    assert_equal_to_rounding(answers(clone(MODELS[name]).fit(rows), rows), expected, rtol=1e-11)


@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith("PCA")])
def test_weights(name):
    expected = answers(on_one_machine(MODELS[name]).fit(X, sample_weight=WEIGHTS), X)
    for weights in WEIGHTS, unknown(WEIGHTS):
        assert_equal_to_rounding(answers(clone(MODELS[name]).fit(uneven(X), sample_weight=weights), X), expected, 1e-11)


@pytest.mark.parametrize("name", ["KMeans", "GaussianMixture-full", "PCA", "IsolationForest", "DBSCAN"])
class TestEach:
    def test_float32_keeps_its_type_and_integers_are_taken(self, name):
        for rows in X.astype(np.float32), np.round(X * 2).astype(np.int16):
            ours = answers(clone(MODELS[name]).fit(uneven(rows)), uneven(rows))
            theirs = answers(on_one_machine(MODELS[name]).fit(rows), rows)
            assert_equal_to_rounding(ours, theirs, rtol=2e-6)
            assert rows.dtype != "f" or [np.asarray(a).dtype for a in ours] == [np.asarray(a).dtype for a in theirs]

    def test_other_input_is_fitted_here(self, name):
        assert_identical(answers(clone(MODELS[name]).fit(X), X), answers(on_one_machine(MODELS[name]).fit(X), X))

    def test_data_too_large_to_hold_is_read_again(self, name, monkeypatch):
        expected = answers(clone(MODELS[name]).fit(uneven(X)), X)
        monkeypatch.setattr(_blocks, "memory_in_all", lambda: 0)
        assert_equal_to_rounding(answers(clone(MODELS[name]).fit(uneven(X)), X), expected, rtol=1e-14)

    def test_answers_are_lazy_and_outlast_a_refit(self, name):
        model, reads = clone(MODELS[name]).fit(uneven(X)), []
        watched = uneven(X).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
        methods = [getattr(model, method) for method in LAZY if hasattr(model, method)]
        lazy, expected = [method(watched) for method in methods], [method(X) for method in methods]
        assert not reads
        assert [(a.shape, a.dtype) for a in lazy] == [(a.shape, a.dtype) for a in expected]
        model.fit(X[::2] + 1)
        assert_equal_to_rounding(dask.compute(*lazy), expected, rtol=1e-13)

    def test_bad_data_is_named_and_leaves_the_model(self, name):
        model, spoiled = clone(MODELS[name]), X.copy()
        with pytest.raises(NotFittedError):
            answers(model, uneven(X))
        before, spoiled[-1, -1] = answers(model.fit(uneven(X)), X), np.nan
        cases = [(unknown(X)[:, 0], "two dimensions"), (uneven(X)[:0], "0 samples"), (frame(X).assign(c0="a"), "float")]
        for rows, cause in cases + [(uneven(spoiled), "X contains NaN")] * (name != "IsolationForest"):
            with pytest.raises(ValueError, match=cause):
                model.fit(rows)
        assert_identical(answers(model, X), before)
        with pytest.raises(ValueError, match="expecting 4 features"):
            answers(model, uneven(X[:, :3]))

    def test_a_pickle_holds_no_graph(self, name):
        model = clone(MODELS[name]).fit(frame(X))
        saved = pickle.dumps(model)
        assert b"dask" not in saved
        method = "transform" if name == "PCA" else "predict"
        assert_array_equal(getattr(pickle.loads(saved), method)(table(X)), getattr(model, method)(table(X)))


@pytest.mark.parametrize("name", ["KMeans", "GaussianMixture-full", "PCA", "IsolationForest"])
def test_the_rows_are_never_gathered(name, monkeypatch):
    monkeypatch.setattr(_blocks, "memory_in_all", lambda: 0)
    rows = da.random.default_rng(0).normal(size=(400_000, 4), chunks=(10_000, 4))
    model = clone(MODELS[name])
    model.set_params(**{"max_iter": 2, "tol": 9} if hasattr(model, "max_iter") else {})
    model.fit(rows[:20_000])  # Dask imports some modules on first use
    assert peak_bytes(lambda: model.fit(rows)) < rows.nbytes / 2


@pytest.mark.parametrize("seed", range(3))
def test_ties_of_the_first_step_fall_as_on_one_machine(seed):
    digits = load_digits().data
    model = KMeans(30, init=digits[seed::60][:30], max_iter=2)
    assert_array_equal(clone(model).fit(uneven(digits)).labels_, on_one_machine(model).fit(digits).labels_)


def test_losing_the_kept_bounds_changes_nothing_and_none_outlast_the_fit(monkeypatch):
    expected, step = answers(clone(MODELS["KMeans"]).fit(uneven(X)), X), _partition._step
    assert not _partition._kept

    def forgetful(block, before, now):
        if (block.number + now.number) % 3 == 0:
            _partition._kept.clear()
        return step(block, before, now)

    monkeypatch.setattr(_partition, "_step", forgetful)
    assert_equal_to_rounding(answers(clone(MODELS["KMeans"]).fit(uneven(X)), X), expected, rtol=1e-15)


@pytest.mark.parametrize("seed", range(3))
def test_parallel_seeding_finds_small_far_clusters(seed):
    truth = np.repeat(np.arange(12), [1000] * 4 + [5] * 8)
    rows = blobs(len(truth), 3, 1) + 300 * np.random.default_rng(seed).normal(size=(12, 3))[truth]
    for model in KMeans(12, random_state=seed), GaussianMixture(12, random_state=seed):
        assert adjusted_rand_score(truth, model.fit_predict(uneven(rows)).compute()) == 1


def test_drawn_starts_are_repeatable_and_avoid_rows_of_no_weight():
    rows = uneven(np.where(WEIGHTS[:, None] > 0, X, 1e6))
    models = [KMeans(4, init=init, n_init=2, max_iter=2, random_state=0) for init in ("random", "k-means++")]
    models += [
        GaussianMixture(2, init_params=m, tol=9, random_state=0) for m in ("random", "random_from_data", "k-means++")
    ]
    for model in models:
        first, second = (clone(model).fit(rows, sample_weight=WEIGHTS) for _ in range(2))
        assert_identical(answers(first, X), answers(second, X))
        assert np.abs(first.means_ if hasattr(first, "means_") else first.cluster_centers_).max() < 9


def test_too_few_distinct_rows():
    with pytest.warns(ConvergenceWarning, match="Only 2 of the 3"):
        assert KMeans(3).fit(uneven(X[:2].repeat(50, axis=0))).inertia_ == 0


@pytest.mark.parametrize("solver", ["auto", "full", "arpack"])
@pytest.mark.parametrize(
    "rows", [np.round(X * 64) / 64 + 1.7e9, X * [1, 1e-7, 1e5, 1], blobs(30, 120), blobs(900, 230)]
)
def test_pca_keeps_its_digits(rows, solver):
    model = PCA(3, svd_solver=solver, random_state=0)
    ours, theirs = clone(model).fit(uneven(rows)), on_one_machine(model).fit(rows)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=1e-7)
    assert_allclose(ours.components_, theirs.components_, atol=1e-6)
    assert_allclose(
        ours.inverse_transform(ours.fit_transform(uneven(rows))),
        theirs.inverse_transform(theirs.transform(rows)),
        1e-5,
        1e-5,
    )


@pytest.mark.parametrize("options", [{"max_samples": 1.0}, {"bootstrap": True}, {"contamination": 0.5}])
def test_forests_grown_in_several_tasks(options, monkeypatch):
    monkeypatch.setattr(_forest, "_VALUES_PER_TASK", 2000)
    rows = np.where(X > 3, np.nan, np.round(X))
    model = clone(MODELS["IsolationForest"]).set_params(**options)
    assert_equal_to_rounding(
        answers(clone(model).fit(uneven(rows)), rows), answers(on_one_machine(model).fit(rows), rows), 1e-15
    )


@settings(max_examples=40)
@given(awkward_data, st.sampled_from(["euclidean", "manhattan", "chebyshev", "sqeuclidean"]), st.integers(1, 9), SEEDS)
def test_dbscans_labels_are_those_of_one_machine(rows, metric, min_samples, seed):
    """The radius is one of the distances, so that rows lie on its very edge."""
    rng, rows = np.random.default_rng(seed), rows[:, :3]
    eps = float(rng.choice(k_distances(rows, 5, metric=metric))) or 1.0
    model, weights = (
        DBSCAN(eps, min_samples=min_samples, metric=metric),
        None if seed % 3 else rng.integers(1, 3, len(rows)),
    )
    ours, theirs = (
        clone(model).fit(uneven(rows), sample_weight=weights),
        on_one_machine(model).fit(rows, sample_weight=weights),
    )
    assert_identical(
        dask.compute(ours.labels_, ours.core_sample_indices_), [theirs.labels_, theirs.core_sample_indices_]
    )


def test_dbscan_on_a_sphere_and_the_metrics_that_it_refuses():
    rows = np.random.default_rng(0).uniform([-1.57, -3.14], [1.57, 3.14], (3000, 2))
    model = DBSCAN(0.08, metric="haversine")
    assert_array_equal(model.fit_predict(uneven(rows)), on_one_machine(model).fit_predict(rows))
    with pytest.raises(ValueError, match="metric must be one of"):
        DBSCAN(metric="cosine").fit(uneven(X))
    with pytest.raises(ValueError, match="must not be negative"):
        DBSCAN().fit(uneven(X), sample_weight=uneven(WEIGHTS - 1))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_any_estimator_answers_lazily_from_several_threads(name):
    model, new = clone(ESTIMATORS[name]).fit(X[:300]), X[300:700]
    methods = [getattr(model, method) for method in LAZY[:3] if hasattr(model, method)]
    lazy = [lazily(method, da.from_array(new, chunks=(60, 3))) for method in methods]
    assert_equal_to_rounding(
        dask.compute(*lazy, scheduler="threads", num_workers=4),
        [method(new) for method in methods],
        rtol=1e-5 if name == "TSNE" else 1e-12,
    )


def test_pipelines_answer_lazily_and_column_names_are_checked():
    pipeline = make_pipeline(StandardScaler(), distributed.KMeans(3, n_init=1)).fit(table(X))
    assert_array_equal(lazily(pipeline.predict, frame(X)).compute(), pipeline.predict(table(X)))
    with pytest.raises(ValueError, match="feature names"):
        lazily(pipeline.predict, frame(X)[["c1", "c0", "c2", "c3"]])
    with pytest.raises(TypeError, match="Dask array or data frame"):
        lazily(pipeline.predict, X)
    with pytest.raises(TypeError, match="an entry for each row"):
        lazily(clone(ESTIMATORS["NearestNeighbors"]).fit(X).kneighbors, uneven(X))
    with pytest.raises(TypeError, match="fitted estimator"):
        lazily(pipeline.fit_predict, frame(X))
