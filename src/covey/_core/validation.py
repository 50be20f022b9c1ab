"""The one door through which users' data reaches the kernels."""

import math
import sys
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn.utils.validation import check_array, validate_data

from covey._core._csr import is_canonical
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._core.conversion import frame_in_float64, is_integer_table, is_long_mixed_frame, table_in_float64

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_SMALL_FRAME = 100_000  # values
_SMALLEST_SCALE = 1e-145  # below it, squared differences lose their digits


def check_rows(
    X: Data,
    estimator: Any = None,
    *,
    reset: bool = False,
    name: str = "X",
    allow_nan: bool = False,
    allow_infinity: bool = False,
    keep_numbers: bool = False,
    any_order: bool = False,
    sparse: str | None = "csr",
    scan: bool = True,
) -> Rows:
    """Return X as finite rows, copying only to change its type.

    Given an estimator, record X's columns on it (`reset`) or compare them with those recorded.
    With `keep_numbers`, the result's `numbers` are X in its own type, such as integers.
    With `any_order`, the columns of sparse rows are left unsorted.
    Sparse X is refused if `sparse` is None, and comes back transposed if it is "csc".
    Without `scan`, dense values are not read: the caller must check again if its results are not finite.
    """
    if isinstance(X, Rows):
        return X
    numbers = None
    if is_integer_table(X):
        numbers, X = X if keep_numbers else None, table_in_float64(X)
    plain_csr = sparse == "csr" and _is_plain_csr(X)
    if (plain_csr or _is_plain(X)) and (estimator is None or _has_plain_columns(estimator, X, reset)):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        X = _tidy(X, any_order) if plain_csr else X
    elif not reset and _is_small_known_frame(X, estimator) and _is_plain(values := X.to_numpy()):
        X = values
    elif not keep_numbers and is_long_mixed_frame(X):
        if estimator is not None:
            validate_data(estimator, X, reset=reset, skip_check_array=True)
        X = frame_in_float64(X)
    else:
        _check_before_converting(X, sparse)
        dtype = "numeric" if keep_numbers else [np.float64, np.float32]
        options = {"accept_sparse": sparse or False, "dtype": dtype, "ensure_all_finite": False}
        if estimator is None:
            X = _tidy(check_array(X, input_name=name, **options), any_order)
        else:
            X = _tidy(validate_data(estimator, X, reset=reset, **options), any_order)
        if X.dtype not in _FLOATS:
            numbers, X = X, X.astype(np.float64)
    rows = Rows(X, scan)
    if numbers is not None:
        rows.numbers = numbers
    if not math.isfinite(rows.largest):
        _check_gaps(rows, name, allow_nan, allow_infinity)
    return rows


def _check_before_converting(X: Data, wanted: str | None) -> None:
    """SciPy would crash in converting a malformed sparse matrix."""
    if issparse(X) and X.format in ("csr", "csc") and X.ndim == 2 and (X.format != wanted or X.dtype not in _FLOATS):
        is_canonical(X if X.format == "csr" else X.T)


def _check_gaps(rows: Rows, name: str, allow_nan: bool, allow_infinity: bool) -> None:
    if math.isnan(rows.largest) and not allow_nan:
        found = "NaN"
    elif not allow_infinity and np.isinf(rows.matrix.data if rows.sparse else rows.matrix).any():
        found = "infinity"
    else:
        return
    raise ValueError(f"{name} contains {found}. Drop those rows, or fill in the values first.")


def _is_plain(X: Data) -> bool:
    """Whether X can skip scikit-learn's checks, which take longer than a small fit."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOATS and X.size > 0 and X.flags.aligned


def _is_plain_csr(X: Data) -> bool:
    return type(X) in (csr_array, csr_matrix) and X.ndim == 2 and X.dtype in _FLOATS and min(X.shape) > 0


def _has_plain_columns(estimator: Any, X: Floats, reset: bool) -> bool:
    if hasattr(estimator, "feature_names_in_"):
        return False
    return reset or getattr(estimator, "n_features_in_", None) == X.shape[1]


def _is_small_known_frame(X: Data, estimator: Any) -> bool:
    """Whether X is a few rows under the very column names of the fit, as a service would send."""
    if not (hasattr(X, "to_numpy") and hasattr(X, "columns") and hasattr(estimator, "feature_names_in_")):
        return False
    return math.prod(X.shape) <= _SMALL_FRAME and list(X.columns) == estimator.feature_names_in_.tolist()


def _tidy(X: Data, any_order: bool) -> Data:
    if isinstance(X, np.ndarray):
        return np.require(X, X.dtype.newbyteorder("="), ["A"])
    X = X.T if X.format == "csc" else X
    if not is_canonical(X, any_order):
        X = type(X)((X.data, X.indices, X.indptr), shape=X.shape, copy=True)
        X.sum_duplicates()
    return X


def check_enough_rows(rows: Rows, least: int, purpose: str) -> None:
    if rows.n < least:
        raise ValueError(f"X has n_samples={rows.n}, too few rows for {purpose}.")


def check_pairwise(rows: Rows, what: str) -> None:
    if rows.n != rows.d:
        raise ValueError(f"Precomputed {what} must be square; X has shape {(rows.n, rows.d)}.")


def check_weights(sample_weight: Data, n_rows: int, *, allow_negative: bool = False) -> Floats | None:
    """Return the weights in float64, or None if there are none."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = sample_weight
    if not (type(weights) is np.ndarray and weights.dtype.kind in "iuf"):
        weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    weights = np.require(weights, np.float64, ["C", "A"])
    lowest, highest = weights.min(), weights.max()
    if not (math.isfinite(lowest) and math.isfinite(highest)):
        raise ValueError("sample_weight contains NaN or infinity.")
    if lowest < 0 and not allow_negative:
        raise ValueError(f"sample_weight must not be negative; it contains {lowest}.")
    if lowest == highest == 0:
        raise ValueError("Every sample_weight is zero, so there is nothing to learn from.")
    return weights


def check_squares(rows: Rows, weights: Floats | None = None, *, name: str = "X", floor: bool = False) -> None:
    """Refuse values whose summed squares overflow float64 or, with `floor`, vanish in it."""
    heaviest = 1.0 if weights is None else float(weights.max())
    if rows.largest > math.sqrt(sys.float_info.max / (16 * rows.n * rows.d) / max(heaviest, 1.0)):
        problem = "large"
    elif floor and rows.largest > 0 and rows.largest * math.sqrt(min(heaviest, 1.0)) < _SMALLEST_SCALE:
        problem = "small"
    elif not 1e-290 < heaviest < 1e290 / rows.n:
        raise ValueError(f"sample_weight reaches {heaviest:.1e}, too extreme to be summed. Rescale it.")
    else:
        return
    weighted = "" if weights is None else f", with sample_weight up to {heaviest:.1e},"
    raise ValueError(
        f"The values of {name} reach {rows.largest:.1e}{weighted} and are too {problem} for their squares to "
        "be summed in float64. Rescale them."
    )
