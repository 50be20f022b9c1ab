from typing import Any

import numpy as np

from covey._core.arrays import Floats, Indices

def is_canonical(X: Any) -> bool: ...

class Rows:
    matrix: Any
    factors: Floats | None
    n: int
    d: int
    sparse: bool
    width: float
    largest: float
    dtype: np.dtype[Any]
    mapped: bool
    def __init__(self, X: Any) -> None: ...
    def scaled(self, factors: Floats) -> Rows: ...
    def unit(self) -> Rows: ...
    def in_row_order(self) -> Rows: ...
    def subset(self, ids: Indices) -> Rows: ...
    def dense(self, ids: Indices) -> Floats: ...
