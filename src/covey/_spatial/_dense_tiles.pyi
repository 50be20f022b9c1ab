from covey._core._rows import Rows
from covey._spatial._tiles import Tiles

DENSE_METRICS: dict[str, int]

class DenseTiles(Tiles):
    def __init__(self, rows: Rows, others: Rows, metric: str, width: int, single: bool, power: float = 1) -> None: ...
