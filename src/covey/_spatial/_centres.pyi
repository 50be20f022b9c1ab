import numpy as np
from numpy.typing import NDArray

from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices, Labels

class CentreSearch:
    met_extremes: bool
    def __init__(self, rows: Rows, k: int, at_once: int) -> None: ...
    def set_centres(self, centres: Floats) -> None: ...
    def watch_ties(self, flags: NDArray[np.bool_] | None) -> None: ...
    def labels(self, ids: Indices | None = None) -> Labels: ...
    def inertia(
        self,
        labels: Labels,
        weights: Floats | None = None,
        ids: Indices | None = None,
        each: Floats | None = None,
    ) -> float: ...
    def labels_and_inertia(
        self, weights: Floats | None = None, ids: Indices | None = None, each: Floats | None = None
    ) -> tuple[Labels, float]: ...
