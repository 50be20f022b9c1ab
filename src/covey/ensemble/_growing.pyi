from typing import Any

import numpy as np
from numpy.typing import NDArray

from covey._core._rows import Rows
from covey.ensemble._bagging import Bagging

NODE: np.dtype[Any]

def grow_trees(rows: Rows, bagging: Bagging, seeds: NDArray[np.uint32], deepest: int) -> NDArray[np.void]: ...
