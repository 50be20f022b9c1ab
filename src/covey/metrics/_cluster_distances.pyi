from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices
from covey._spatial._tiles import Tiles

BLOCK_ROWS: int

def from_tiles(tiles: Tiles, labels: Indices, sizes: Indices) -> tuple[Floats, Floats]: ...
def from_matrix(distances: Rows, labels: Indices, sizes: Indices) -> tuple[Floats, Floats, float]: ...
