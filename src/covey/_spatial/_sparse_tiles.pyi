from covey._core._rows import Rows
from covey._spatial._tiles import Tiles

SPARSE_METRICS: tuple[str, ...]

class SparseTiles(Tiles):
    def __init__(self, rows: Rows, others: Rows, metric: str, width: int) -> None: ...
