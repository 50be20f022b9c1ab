from covey._core.arrays import Floats, Indices
from covey._spatial._tiles import Tiles

class SharedSums:
    sums: Floats
    n_blocks: int
    def __init__(self, tiles: Tiles, order: Indices, clusters: Indices) -> None: ...
    def meet_later_blocks(self, held: int) -> None: ...
