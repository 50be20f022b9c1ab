"""Names for the kinds of array that pass between Python and the kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Data = Any  # what users hold: an array, a list, a data frame or a sparse matrix
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Labels = NDArray[np.int32]
