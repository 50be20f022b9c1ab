from typing import Any

from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._spatial._tiles import Tiles

class KernelTiles(Tiles):
    def __init__(self, source: Tiles, kernel: Any) -> None: ...

class TableTiles(Tiles):
    def __init__(self, table: Rows, width: int) -> None: ...

def apply_kernel(kernel: Any, values: Floats) -> Floats: ...
