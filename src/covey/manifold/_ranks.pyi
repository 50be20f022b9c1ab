from covey._core.arrays import Indices
from covey._spatial._tiles import Tiles

def excess_ranks(tiles: Tiles, chosen: Indices) -> Indices: ...
