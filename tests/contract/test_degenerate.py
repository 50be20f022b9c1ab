"""Degenerate rows, weights and attributes get a right answer, or a refusal that names the cause."""

import copy
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SEEDS, assert_equal_to_rounding, blobs
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from listed import CLASSIFIERS, ESTIMATORS, EVERY_ESTIMATOR, FUNCTIONS, METHODS, few_labels, fitted_attributes, outputs
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from covey._switching.patch import counterparts

# Such data deserves a warning, but never NumPy's of an invalid value.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

each_estimator = pytest.mark.parametrize("name", EVERY_ESTIMATOR)
some_rows = st.builds(blobs, st.integers(95, 140), st.sampled_from([4, 2, 9, 40]), seed=SEEDS)


def with_columns(X, step, values):
    X = X.copy()
    X[:, ::step] = values
    return X


DEGENERATE = {
    "one row": lambda X: X[:1],
    "two rows": lambda X: X[:2],
    "three rows": lambda X: X[:3],
    "one column": lambda X: X[:, :1],
    "constant columns": lambda X: with_columns(X, 2, 3.7),
    "dependent columns": lambda X: np.tile(X[:, :2], X.shape[1]),
    "all rows equal": lambda X: X[np.zeros(len(X), int)],
    "all zero": np.zeros_like,
    "two distinct rows": lambda X: X[np.arange(len(X)) % 2],
    "three distinct rows": lambda X: X[np.arange(len(X)) ** 2 % 5],
    "a column near 1e-300": lambda X: with_columns(X, 99, X[:, :1] * 1e-300),
    "a value of 1e300": lambda X: np.vstack([X, np.full(X.shape[1], 1e300)]),
    "subnormal": lambda X: X * 1e-320,
}


def check(test, thorough):
    """Run a test on seeded rows. Each example goes through every case, so a few are enough."""
    settings(max_examples=12 if thorough else 2, phases=[Phase.generate])(given(some_rows)(test))()


def is_clear(error):
    """Whether covey raised it on purpose, in a sentence, or one of scikit-learn's input checks did."""
    source = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
    if source.name == "validation.py" and "sklearn" in source.parts:
        return True
    return "covey" in source.parts and str(error).endswith(".") and "contains NaN" not in str(error)


def answer_or_refusal(call, *args):
    try:
        return call(*args)
    except ValueError as error:
        if not is_clear(error):
            raise
        return None


def fit(name, X, **options):
    return clone(EVERY_ESTIMATOR[name]).fit(X, few_labels(X), **options)


def assert_sound(results, kind):
    for result in results or []:
        assert np.asarray(result).dtype.kind != "f" or not np.isnan(result).any(), kind


def assert_copies_fare_alike(model, X, kind):
    _, firsts, copies = np.unique(X, axis=0, return_index=True, return_inverse=True)
    for method in "predict", "transform", "score_samples", "predict_proba":
        if hasattr(model, method):
            result = getattr(model, method)(X)
            assert_allclose(result, result[firsts[copies]], rtol=1e-9, atol=1e-9, err_msg=kind)


@each_estimator
def test_estimators_on_degenerate_rows(name, thorough):
    def test(X):
        for kind, make in DEGENERATE.items():
            if (model := answer_or_refusal(fit, name, make(X))) is not None:
                assert_sound(results := answer_or_refusal(outputs, model, make(X)), kind)
                if results:
                    assert_copies_fare_alike(model, make(X), kind)

    check(test, thorough)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_on_degenerate_rows(name, thorough):
    def test(X):
        for kind, make in DEGENERATE.items():
            assert_sound(answer_or_refusal(FUNCTIONS[name], make(X)), kind)

    check(test, thorough)


def answers_by_name(model, X):
    model.fit(X.copy(), few_labels(X))
    calls = [name for name in ("predict", "transform", "score_samples") if hasattr(model, name)]
    kept = [name for name in ("labels_", "embedding_", "transduction_") if hasattr(model, name)]
    return {name: getattr(model, name)(X) for name in calls} | {name: getattr(model, name) for name in kept}


# Here scikit-learn's answer is an accident of rounding or of its order of ties, or it has none.
ACCIDENTAL = ("TSNE", "LocallyLinearEmbedding", "MinCovDet", "EllipticEnvelope", "KMeans-many", "PCA-randomized")
COMPARED = [
    name
    for name, model in (ESTIMATORS | CLASSIFIERS).items()
    if type(model).__name__ in counterparts() and name not in (*ACCIDENTAL, "NearestNeighbors") and "cosine" not in name
]


@pytest.mark.filterwarnings("ignore")  # scikit-learn's own
@pytest.mark.parametrize("name", COMPARED)
@pytest.mark.parametrize("kind", ["one column", "constant columns", "dependent columns"])
def test_degenerate_columns_get_scikit_learns_answer(name, kind):
    X, ours = DEGENERATE[kind](blobs(120, 6)), clone(EVERY_ESTIMATOR[name])
    theirs = counterparts()[type(ours).__name__][0]()
    theirs.set_params(**{key: value for key, value in ours.get_params().items() if key in theirs.get_params()})
    found = answer_or_refusal(answers_by_name, ours, X)
    if found is None:
        with pytest.raises(ValueError):  # noqa: PT011 (whatever its words)
            answers_by_name(theirs, X)
        return
    expected = answers_by_name(theirs, X)
    assert_equal_to_rounding([found[key] for key in expected], expected.values(), rtol=1e-6)


@each_estimator
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16])
def test_narrow_types_give_the_answer_of_their_float64_copy(name, dtype):
    X = blobs(120, 12)
    X = (X > 0 if dtype is bool else np.abs(X) * (9 if dtype is np.uint8 else 1)).astype(dtype)
    ours, expected = (outputs(fit(name, rows), rows) for rows in (X, X.astype(float)))
    assert_equal_to_rounding(ours, expected, rtol=0)


@each_estimator
def test_reordered_columns_and_missing_values_in_a_frame(name):
    frame = pd.DataFrame(blobs(120, 3), columns=list("abc")).astype("Float64")
    model, gapped = fit(name, frame), frame.mask(frame > frame.max().max() - 1e-9)
    for method in (getattr(model, each) for each in METHODS if hasattr(model, each) and each != "score"):
        with pytest.raises(ValueError, match="same order"):
            method(frame[list("bac")])
    if not model.__sklearn_tags__().input_tags.allow_nan:
        with pytest.raises(ValueError, match="contains NaN"):
            fit(name, gapped)


WEIGHTED = [name for name, model in ESTIMATORS.items() if has_fit_parameter(model, "sample_weight")]


@pytest.mark.parametrize("name", WEIGHTED)
def test_all_but_a_few_weights_are_zero(name, thorough):
    def test(X):
        for count in 1, 2, 20:
            model = answer_or_refusal(lambda: fit(name, X, sample_weight=np.arange(len(X)) < count))  # noqa: B023
            assert_sound(model and outputs(model, X), count)

    check(test, thorough)


@pytest.mark.parametrize("name", [name for name in WEIGHTED if not name.startswith(("DBSCAN", "OneClass"))])
def test_where_rows_of_no_weight_lie_changes_nothing(name):
    """They do count in the variance behind `tol` and `gamma`, and can be DBSCAN's core rows."""
    X, weights = blobs(400, 4), np.arange(400) % 4
    moved = np.where(weights[:, None], X, X[::-1])
    unaffected = {"contamination": "auto", "max_samples": 280} if name.startswith("Isolation") else {}
    models = [clone(ESTIMATORS[name]).set_params(**unaffected).fit(rows, sample_weight=weights) for rows in (X, moved)]
    method = next(each for each in ("score_samples", "transform") if hasattr(models[0], each))
    assert_equal_to_rounding(*([getattr(model, method)(X)] for model in models), rtol=1e-9)


def misshapen(value):
    """Yield arrays in its place, and whether each differs only in how many rows or columns it has."""
    yield from (
        (value[:-1], True),
        (np.concatenate([value, value]), True),
        (value[:0], True),
        (value[..., None], False),
    )
    if value.ndim > 1:
        yield from ((value[..., :-1], True), (np.concatenate([value, value], -1), True), (value.ravel(), False))


# With more or fewer rows or columns, these make another model that is just as valid.
FREE_IN_SIZE = (
    "cluster_centers_",
    "subcluster_centers_",
    "components_",
    "embedding_",
    "means_",
    "core_sample_indices_",
)


def calls_on(model, X):
    calls = {name: [X] for name in (*METHODS, "bic", "radius_neighbors_graph") if name != "score"}
    calls |= {"sample": [3], "dbscan_clustering": [1.0], "get_covariance": []}
    if hasattr(model, "inverse_transform") and not hasattr(model, "fit_inverse_transform"):
        calls["inverse_transform"] = [model.transform(X)]
    return {name: args for name, args in calls.items() if hasattr(model, name)}


@pytest.mark.parametrize("name", ESTIMATORS | CLASSIFIERS)
def test_attributes_of_the_wrong_shape(name):
    """A call is refused by the attribute's name, unless it never reads it."""
    X = blobs(150, 5)
    fitted = fit(name, X)
    arrays = [key for key in fitted_attributes(fitted) if isinstance(vars(fitted)[key], np.ndarray)]
    for method, args in calls_on(fitted, X).items():
        expected = repr(getattr(copy.deepcopy(fitted), method)(*args))
        for key in (key for key in arrays if vars(fitted)[key].ndim):
            for value, resized in misshapen(vars(fitted)[key]):
                model = copy.copy(fitted)
                setattr(model, key, value.copy())
                try:
                    right = repr(getattr(model, method)(*args)) == expected or (resized and key in FREE_IN_SIZE)
                except ValueError as error:
                    right = key in str(error) and is_clear(error)
                assert right, (method, key, value.shape)
