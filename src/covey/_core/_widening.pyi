from typing import Any

import numpy as np

from covey._core.arrays import Data, Floats

WIDENABLE: tuple[np.dtype[Any], ...]

def widened(tables: list[Data]) -> Floats: ...
