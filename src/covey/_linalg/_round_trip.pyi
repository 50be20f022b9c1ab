from covey._core._rows import Rows
from covey._core.arrays import Floats

def scatter_times(rows: Rows, origin: Floats, right: Floats, single: bool = ...) -> Floats: ...
