from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices

def greedy_seeds(rows: Rows, weights: Floats | None, first: int, draws: Floats, may_copy: bool) -> Indices: ...
