"""The estimators work wherever scikit-learn's do."""

import doctest
import importlib
import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from helpers import assert_identical, blobs, if_thorough
from listed import (
    ESTIMATORS,
    EVERY_ESTIMATOR,
    FOR_ESTIMATOR_CHECKS,
    NAMES,
    PACKAGES,
    PUBLIC,
    WRAPPERS,
    expected_failed_checks,
    having,
    outputs,
    scores_unlabelled,
)
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.validation import check_is_fitted

import covey
from covey._switching.patch import counterparts

each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
X = blobs(400, 4)


def test_everything_public_is_listed():
    """Images, plots and Dask collections are not plain rows, and have their own tests."""
    names = {thing.__name__ for thing in PUBLIC if thing.__module__[6:] not in ("distributed", "image", "plot")}
    assert names == {name.split("-")[0] for name in (*NAMES, *WRAPPERS)} | {"KSelection"}


def test_everything_that_scikit_learn_has_too_is_patched():
    theirs = [importlib.import_module(f"sklearn.{name}") for name in PACKAGES if name in sklearn.__all__]
    assert set(counterparts()) == {x.__name__ for x in PUBLIC if any(x.__name__ in each.__all__ for each in theirs)}


@pytest.mark.parametrize("name", counterparts())
def test_parameters_are_scikit_learns_and_added_ones_are_keyword_only(name):
    theirs, ours = (inspect.signature(x).parameters for x in counterparts()[name])
    # HDBSCAN's `copy` has no effect here, and scikit-learn 1.10 changes its default.
    described = [[(p.name, p.kind, p.name == "copy" or p.default) for p in each.values()] for each in (ours, theirs)]
    assert [p for p in described[0] if p[0] in theirs] == described[1]
    assert all(p.kind == p.KEYWORD_ONLY for p in ours.values() if p.name not in theirs)


@pytest.mark.parametrize("thing", [*PUBLIC, if_thorough(covey.compare), covey.patch_sklearn])
def test_docstring_examples_hold(thing):
    example = doctest.DocTestParser().get_doctest(thing.__doc__, {}, thing.__name__, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Can't check dok", "ignore:Every row has a label"
)
@estimator_checks.parametrize_with_checks(FOR_ESTIMATOR_CHECKS, expected_failed_checks=expected_failed_checks)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:Every row has a label")
@pytest.mark.parametrize("estimator", FOR_ESTIMATOR_CHECKS, ids=repr)
def test_column_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", EVERY_ESTIMATOR.values(), ids=repr)
def test_every_parameter_has_a_constraint_that_names_it(estimator):
    assert set(estimator._constraints) == set(estimator.get_params(deep=False))
    for name in estimator.get_params(deep=False):
        with pytest.raises(ValueError, match=f"'{name}'") as caught:
            clone(estimator).set_params(**{name: object()}).fit(X, None)
        assert isinstance(caught.value, TypeError)


@each_estimator
def test_clone_is_unfitted_and_fits_alike(estimator):
    model = clone(estimator).fit(X)
    twin = clone(model)
    with pytest.raises(NotFittedError):
        outputs(twin, X) or check_is_fitted(twin)  # some have no method to ask
    assert_identical(outputs(twin.fit(X), X), outputs(model, X))


@pytest.mark.parametrize("estimator", having("set_fit_request", "predict").values())
def test_pipeline_routes_weights(estimator):
    weights = np.random.default_rng(0).random(len(X))
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, clone(estimator).set_fit_request(sample_weight=True))
        pipeline.fit(X, sample_weight=weights)
    scaled = StandardScaler().fit_transform(X)
    assert_array_equal(pipeline.predict(X), clone(estimator).fit(scaled, sample_weight=weights).predict(scaled))


@pytest.mark.parametrize("estimator", [model for model in ESTIMATORS.values() if scores_unlabelled(model)])
def test_grid_search_scores_each_candidate(estimator):
    search = GridSearchCV(estimator, {"random_state": [1, 2]}, cv=2, error_score="raise").fit(X)
    train, test = next(KFold(2).split(X))
    by_hand = clone(estimator).set_params(random_state=2).fit(X[train]).score(X[test])
    assert search.cv_results_["split0_test_score"][1] == by_hand


@pytest.mark.parametrize("estimator", having("transform").values())
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_set_output(estimator, library):
    frame = library.DataFrame(dict(zip("abcd", X.T, strict=True)))
    model = clone(estimator).set_output(transform=library.__name__)
    results, twin = (model.fit_transform(frame), model.transform(frame)), clone(estimator)
    for result, expected in zip(results, (twin.fit_transform(X), twin.transform(X)), strict=True):
        assert isinstance(result, library.DataFrame)
        assert list(result.columns) == list(model.get_feature_names_out())
        assert_array_equal(result.to_numpy(), expected)
    assert list(model.feature_names_in_) == list("abcd")
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame[list("badc")])
    with pytest.warns(UserWarning, match="feature names"):
        model.transform(X)
    assert not hasattr(model.fit(X), "feature_names_in_")
