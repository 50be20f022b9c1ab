from covey._core._rows import Rows
from covey._core.arrays import Labels
from covey._spatial._tiles import Tiles

SPARSE_METRICS: tuple[str, ...]

class SparseTiles(Tiles):
    def __init__(self, rows: Rows, others: Rows, metric: str, width: int) -> None: ...
    @staticmethod
    def holding(others: Rows, ids: Labels, metric: str) -> SparseTiles: ...
    def for_rows(self, rows: Rows) -> SparseTiles: ...
