"""Saved models last. tests/pickles holds models saved in each format, which are never rewritten."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_equal_to_rounding, assert_identical, blobs
from listed import ESTIMATORS, EVERY_ESTIMATOR, few_labels, outputs
from sklearn.base import clone

from covey import distributed
from covey._core import base

FOLDER = Path(__file__).parents[1] / "pickles"
X = blobs(200, 3).astype(np.float32)
SAVED = EVERY_ESTIMATOR | {
    f"distributed-{name}": getattr(distributed, name)(**ESTIMATORS[name].get_params())
    for name in ("DBSCAN", "GaussianMixture", "IsolationForest", "KMeans", "PCA")
}


def save_missing():
    """Save each listed estimator that has no file in the current format. Run this module to call it."""
    for name, estimator in SAVED.items():
        path = FOLDER / f"format{base.PICKLE_FORMAT}-{name}.pickle"
        if not path.exists():
            model = clone(estimator).fit(X, few_labels(X))
            if hasattr(model, "partial_fit"):
                model.partial_fit(X)
            saved = pickle.dumps(model)
            path.write_bytes(pickle.dumps((saved, X, outputs(model, X), carry_on(model, X))))


def carry_on(model, X):
    return outputs(model.partial_fit(X[::2]), X) if hasattr(model, "partial_fit") else []


@pytest.mark.parametrize("name", SAVED)
def test_each_estimator_has_a_saved_model(name):
    assert (FOLDER / f"format{base.PICKLE_FORMAT}-{name}.pickle").exists()


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.stem)
def test_saved_models_load_whole(path):
    saved, data, expected, expected_later = pickle.loads(path.read_bytes())
    model = pickle.loads(saved)
    assert_equal_to_rounding(outputs(model, data), expected, rtol=1e-6)
    assert_equal_to_rounding(carry_on(model, data), expected_later, rtol=1e-6)


@pytest.mark.parametrize("estimator", SAVED.values(), ids=SAVED)
def test_a_pickle_names_only_the_public_class(estimator):
    model = clone(estimator).fit(X, few_labels(X))
    saved = pickle.dumps(model)
    words = [arg for _, arg, _ in pickletools.genops(saved) if isinstance(arg, str)]
    modules = [word for word in words if word.startswith(("covey", "sklearn"))]
    parts = [model, *(value for value in vars(model).values() if isinstance(value, base.Estimator))]
    assert set(modules) == {type(part).__module__ for part in parts}
    assert not any("._" in module for module in modules)
    assert_identical(outputs(pickle.loads(saved), X), outputs(model, X))


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_a_newer_format_is_refused(estimator, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(base, "PICKLE_FORMAT", base.PICKLE_FORMAT + 1)
        saved = pickle.dumps(estimator)
    with pytest.raises(ValueError, match="Upgrade covey"):
        pickle.loads(saved)


if __name__ == "__main__":
    save_missing()
