"""Names for the kinds of array that pass between users, Python and the kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

Data = Any  # what users hold: an array, a list, a data frame or a sparse matrix
Flags = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Labels = NDArray[np.int32]


def csr_type() -> Any:
    """Return the class in which scikit-learn is set to give sparse results."""
    return csr_array if get_config()["sparse_interface"] == "sparray" else csr_matrix


def rows_at(values: Floats, columns: Indices | Labels, width: int) -> Data:
    """Return the CSR matrix that has, in each row, those values at those columns."""
    starts = np.arange(len(values) + 1) * values.shape[1]
    return csr_array((values.ravel(), columns.ravel(), starts), (len(values), width))


def copy_rows(X: Data, ids: Indices) -> Data:
    """Return `X[ids]`. `take` is quicker, but it first copies the whole of an array that is not in C order."""
    return X.take(ids, axis=0) if isinstance(X, np.ndarray) and X.flags.c_contiguous else X[ids]


def is_same_array(a: Any, b: Any) -> bool:
    """Whether the two are one object, or views of the same values."""
    both_dense = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return a is b or (both_dense and a.shape == b.shape and a.__array_interface__ == b.__array_interface__)
