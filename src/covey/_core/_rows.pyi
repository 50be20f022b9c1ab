from typing import Any

import numpy as np

from covey._core.arrays import Floats, Indices

class Rows:
    matrix: Any
    numbers: Any
    factors: Floats | None
    n: int
    d: int
    sparse: bool
    width: float
    largest: float
    dtype: np.dtype[Any]
    mapped: bool
    def __init__(self, X: Any, scan: bool = True) -> None: ...
    def scaled(self, factors: Floats) -> Rows: ...
    def squared_lengths(self) -> Floats: ...
    def unit(self) -> Rows: ...
    def in_row_order(self) -> Rows: ...
    def subset(self, ids: Indices) -> Rows: ...
    def dense(self, ids: Indices) -> Floats: ...
