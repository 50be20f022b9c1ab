"""Data as users hold it gives the clean array's answer, and bad data a message that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from helpers import assert_equal_to_rounding, assert_identical, blobs
from listed import ESTIMATORS, NAMES, answer, outputs, takes_sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

each_name = pytest.mark.parametrize("name", NAMES)
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)

X = blobs(300, 6)
WHOLE = np.round(X * 1000)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def untidy_csr(X):
    """Each value stored as two halves, with the columns backwards and 64-bit indices."""
    n, d = X.shape
    indices = np.tile(np.arange(d)[::-1], 2 * n)
    matrix = sp.csr_array((np.tile(X[:, ::-1] / 2, 2).ravel(), indices, np.arange(n + 1) * 2 * d), shape=(n, d))
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


DENSE_FORMS = {
    "list": np.ndarray.tolist,
    "integers": lambda X: X.astype(np.int32),
    "objects": lambda X: X.astype(object),
    "big-endian": lambda X: X.astype(">f8"),
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("c"),
    "nullable": lambda X: pd.DataFrame(X).add_prefix("c").astype("Int64"),
    "polars": lambda X: pl.DataFrame(X).cast({"column_0": pl.Int32}),
}


@each_name
@pytest.mark.parametrize("form", DENSE_FORMS)
def test_dense_forms(name, form):
    assert_identical(answer(name, DENSE_FORMS[form](WHOLE)), answer(name, WHOLE))


@pytest.mark.parametrize("name", [name for name in NAMES if not takes_sparse(name)])
def test_sparse_rows_are_refused_where_scikit_learn_refuses_them(name):
    with pytest.raises(TypeError, match="dense data is required"):
        answer(name, sp.csr_array(X))


@pytest.mark.parametrize("name", [name for name in NAMES if takes_sparse(name) and name != "SpectralEmbedding"])
@pytest.mark.parametrize("form", [sp.csr_array, sp.csr_matrix, sp.csc_array, sp.coo_array, untidy_csr])
def test_sparse_forms(name, form):
    """As in scikit-learn, SpectralEmbedding takes another affinity for sparse rows."""
    rows = blobs(600, 6) * (np.random.default_rng(0).random((600, 6)) < 0.9)
    clean = sp.lil_array(rows) if name == "HDBSCAN" else rows  # as in scikit-learn, its ties fall otherwise if sparse
    assert_equal_to_rounding(answer(name, form(rows)), answer(name, clean), rtol=1e-11)


@each_name
@pytest.mark.parametrize("d", [6, 80])
def test_float32_gives_the_answer_of_its_float64_copy(name, d):
    single = blobs(1200, d).astype(np.float32)
    assert_equal_to_rounding(answer(name, single), answer(name, single.astype(float)), rtol=2e-6)


@each_name
def test_input_is_not_modified(name):
    rows, untidy = X.copy(), untidy_csr(X)
    answer(name, rows)
    if takes_sparse(name):
        answer(name, untidy)
    fresh = untidy_csr(X)
    assert_identical([rows, untidy.data, untidy.indices], [X, fresh.data, fresh.indices])


def spoiled(value):
    rows = X.copy()
    rows[-1, -1] = value
    return rows


def malformed_csr(part, value):
    matrix = untidy_csr(X)
    getattr(matrix, part)[5] = value
    return matrix


BAD_DATA = {
    "NaN": (spoiled(np.nan), "X contains NaN"),
    "strided NaN": (spoiled(np.nan)[:, 1::2], "X contains NaN"),
    "sparse NaN": (sp.csr_array(spoiled(np.nan)), "X contains NaN"),
    "infinity": (spoiled(-np.inf).astype(np.float32), "X contains infinity"),
    "no rows": (X[:0], "0 sample"),
    "no columns": (X[:, :0], "0 feature"),
    "one dimension": (X[:, 0], "2D array"),
    "text": (np.full(X.shape, "a"), "string"),
    "complex": (X + 1j, "Complex"),
    "negative index": (malformed_csr("indices", -1), "malformed"),
    "index past 32 bits": (malformed_csr("indices", 2**32), "malformed"),
    "bad index by columns": (malformed_csr("indices", 10**9).T, "malformed"),
    "bad row start": (malformed_csr("indptr", 10**6), "malformed"),
}


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name in NAMES for kind in BAD_DATA if takes_sparse(name) or not sp.issparse(BAD_DATA[kind][0])],
)
def test_bad_data(name, kind):
    data, cause = BAD_DATA[kind]
    if name.endswith("_tree") and kind == "one dimension":  # as in scikit-learn, that is one column
        assert_identical(answer(name, data), answer(name, data[:, None]))
        return
    if cause.startswith("X contains") and name in ESTIMATORS and get_tags(ESTIMATORS[name]).input_tags.allow_nan:
        model = clone(ESTIMATORS[name]).fit(data)
        assert model.labels_[-1] < -1 if hasattr(model, "labels_") else np.isfinite(model.score_samples(data)).all()
        return
    with pytest.raises(ValueError, match=cause):
        answer(name, data)


BAD_WEIGHTS = [np.ones(3), np.ones((300, 2)), np.zeros(300), X[:, 0] * np.nan]


@pytest.mark.parametrize(
    ("estimator", "weights"),
    [
        (model, weights)
        for model in ESTIMATORS.values()
        if has_fit_parameter(model, "sample_weight")
        for weights in BAD_WEIGHTS + ([-1e308] if hasattr(model, "eps") else [-np.ones(300), 1e308])
        if not (hasattr(model, "n_estimators") and np.isscalar(weights))  # a forest needs only their ratios
    ],
)
def test_bad_weights(estimator, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        clone(estimator).fit(X, sample_weight=weights)


@each_estimator
def test_a_failed_refit_leaves_the_earlier_model(estimator):
    model = clone(estimator).fit(X)
    before = outputs(model, X)
    for data in pd.DataFrame(X[:, 3:] * np.nan).add_prefix("c"), X[:1, :2] * np.inf:
        with pytest.raises(ValueError, match="X "):  # a forest takes those values, but not these weights
            model.fit(data, **{"sample_weight": [1, 2]} if hasattr(model, "n_estimators") else {})
        assert_identical(outputs(model, X), before)
