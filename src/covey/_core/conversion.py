"""Makes float64 of integer arrays and mixed data frames, which on one thread would take most of a quick call."""

import numpy as np

from covey._core.arrays import Data, Floats
from covey._core.threads import call_each

_VALUES_PER_TASK = 1 << 18
_FEWEST_FRAME_ROWS = 20_000  # with fewer, taking the columns one by one costs more than it saves


def is_integer_table(X: Data) -> bool:
    return type(X) is np.ndarray and X.dtype.kind in "biu" and X.ndim == 2 and X.size > 0 and X.dtype.isnative


def is_long_mixed_frame(X: Data) -> bool:
    """Whether X is a pandas frame of NumPy's numbers, not all of them floats, that calls for float64."""
    if not (hasattr(X, "iloc") and X.ndim == 2 and len(X) >= _FEWEST_FRAME_ROWS):
        return False
    dtypes = set(X.dtypes)
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return False
    return any(dtype.kind != "f" for dtype in dtypes) and np.result_type(*dtypes) != np.float32


def table_in_float64(X: Data) -> Floats:
    if X.size <= _VALUES_PER_TASK:
        return X.astype(np.float64)
    result = np.empty_like(X, np.float64)
    count, axis = X.size // _VALUES_PER_TASK, 0 if result.flags.c_contiguous else 1
    _copy_each(np.array_split(result, count, axis), np.array_split(X, count, axis))
    return result


def frame_in_float64(X: Data) -> Floats:
    result = np.empty(X.shape, order="F")
    _copy_each(list(result.T), [column.to_numpy() for _, column in X.items()])
    return result


def _copy_each(targets: list[Floats], sources: list[Data]) -> None:
    call_each(lambda i: np.copyto(targets[i], sources[i]), range(len(targets)))
