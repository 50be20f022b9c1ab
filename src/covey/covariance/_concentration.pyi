import numpy as np
from numpy.typing import NDArray

from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices

class Concentration:
    def __init__(self, rows: Rows, ids: Indices, parts: int, h: int, n_trials: int) -> None: ...
    def run(
        self, parts: Indices, supports: Indices | None, locations: Floats, covariances: Floats, most_steps: int
    ) -> Floats: ...
    def outcome(self, number: int) -> tuple[NDArray[np.bool_], Floats]: ...
