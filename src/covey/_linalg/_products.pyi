from numpy.typing import DTypeLike

from covey._core._rows import Rows
from covey._core.arrays import Floats

def multiply(
    rows: Rows,
    right: Floats,
    origin: Floats | None = None,
    offset: Floats | None = None,
    transposed: bool = False,
    single: bool = False,
    dtype: DTypeLike = ...,
) -> Floats: ...
