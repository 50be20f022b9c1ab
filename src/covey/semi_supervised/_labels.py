"""Labels of which some are missing. As in scikit-learn, -1 marks those."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array, column_or_1d

from covey._core.arrays import Data, Flags

Targets = NDArray[Any]


def check_labels(y: Data, count: int, name: str = "y") -> tuple[Targets, Flags]:
    """Return `count` labels as an array, and which are known. A list may mix text with -1."""
    if isinstance(y, (list, tuple)) and any(isinstance(label, str) for label in y) and -1 in y:
        y = np.array(y, object)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biu"):
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name=name)
    if len(y) != count:
        raise ValueError(f"{name} has {len(y)} labels, and must have {count}.")
    return y, np.ones(count, bool) if y.dtype.kind in "US" else np.asarray(y != -1)


def room_for(labels: Targets, others: Targets | None = None) -> Targets:
    """Return a copy whose type can hold -1, and `others`."""
    kinds = [labels.dtype, *([] if others is None else [others.dtype])]
    if any(kind.kind not in "biuf" for kind in kinds):
        return labels.astype(object)
    return labels.astype(np.result_type(np.int8, *(np.int64 if kind == np.uint64 else kind for kind in kinds)))
