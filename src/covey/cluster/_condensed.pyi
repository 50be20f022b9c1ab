from covey._core.arrays import Floats
from covey._spatial._tiles import Tiles
from covey.cluster._merging import Clusters

class Condensed(Clusters):
    def __init__(self, tiles: Tiles, sizes: Floats, average: bool) -> None: ...
