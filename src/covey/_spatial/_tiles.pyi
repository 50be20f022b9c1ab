from collections.abc import Callable

from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices

class Tiles:
    def matrix(self, out: Floats, symmetric: bool = False) -> None: ...
    def weighted_sums(self, weights: Floats, ids: Indices | None = None) -> Floats: ...

class CosineTiles(Tiles):
    def __init__(self, squared: Tiles, rows: Rows, others: Rows) -> None: ...

class ArcTiles(Tiles):
    def __init__(self, source: Tiles) -> None: ...

class RatioTiles(Tiles):
    def __init__(self, gaps: Tiles, metric: str, row_sizes: Floats, other_sizes: Floats, d: int) -> None: ...

class FunctionTiles(Tiles):
    def __init__(self, function: Callable[[Indices, Indices], Floats], n: int, width: int, cost: float) -> None: ...
