from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._linalg._gaussians import GaussianSet
from covey._linalg._scatter import Scatter

class Expectation(Scatter):
    def __init__(self, rows: Rows, weights: Floats | None, order: str, gaussians: GaussianSet) -> None: ...
    def use(self, gaussians: GaussianSet, cutoffs: Floats) -> None: ...
