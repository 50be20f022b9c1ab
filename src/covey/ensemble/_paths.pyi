import numpy as np
from numpy.typing import NDArray

from covey._core.arrays import Floats

class Paths:
    def __init__(self, nodes: NDArray[np.void], d: int, expected: Floats, typical: float, gaps: bool) -> None: ...
