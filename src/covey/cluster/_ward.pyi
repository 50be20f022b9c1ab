from covey._core.arrays import Floats
from covey.cluster._merging import Clusters

class CentroidsInTiles(Clusters):
    def __init__(self, centres: Floats, sizes: Floats) -> None: ...

class CentroidsInTree(Clusters):
    def __init__(self, centres: Floats, sizes: Floats) -> None: ...
