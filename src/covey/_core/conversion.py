"""Makes float64 of integer arrays and mixed data frames, which on one thread would take most of a quick call."""

import numpy as np

from covey._core._widening import WIDENABLE, widened
from covey._core.arrays import Data, Floats

_VALUES_PER_TASK = 1 << 18
_FEWEST_FRAME_ROWS = 20_000  # with fewer, taking the columns one by one costs more than it saves


def is_integer_table(X: Data) -> bool:
    if type(X) is not np.ndarray or X.dtype.kind not in "biu":
        return False
    return X.ndim == 2 and X.size > 0 and X.dtype.isnative and X.flags.aligned


def is_long_mixed_frame(X: Data) -> bool:
    """Whether X is a pandas frame of NumPy's numbers, not all of them floats, that calls for float64."""
    if not (hasattr(X, "iloc") and X.ndim == 2 and len(X) >= _FEWEST_FRAME_ROWS):
        return False
    dtypes = set(X.dtypes)
    if not all(isinstance(dtype, np.dtype) and dtype in WIDENABLE for dtype in dtypes):
        return False
    return any(dtype.kind != "f" for dtype in dtypes) and np.result_type(*dtypes) != np.float32


def table_in_float64(X: Data) -> Floats:
    if X.size <= _VALUES_PER_TASK:
        return X.astype(np.float64)
    if abs(X.strides[0]) < abs(X.strides[1]):
        return table_in_float64(X.T).T
    lines = X.reshape(1, -1) if X.flags.c_contiguous else X
    return widened(np.array_split(lines, X.size // _VALUES_PER_TASK, 1 if len(lines) == 1 else 0)).reshape(X.shape)


def frame_in_float64(X: Data) -> Floats:
    columns = [np.require(column.to_numpy(), requirements="A")[None] for _, column in X.items()]
    return widened(columns).reshape(X.shape, order="F")
