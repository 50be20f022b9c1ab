from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices

def take_step(graph: Rows | None, old: Floats, new: Floats, classes: Indices, alpha: float) -> float: ...
