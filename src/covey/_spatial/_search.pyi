import numpy as np
from numpy.typing import NDArray

from covey._core._rows import Rows
from covey._core.arrays import Indices, Labels
from covey._spatial._copies import Copies

class Collector: ...

class Search:
    n: int
    copies: Copies
    order: Labels
    exhaustive: bool
    def scan(self, collector: Collector, queries: Rows | None = None, chosen: Indices | None = None) -> None: ...
    def by_row(self, values: Labels) -> Labels: ...
    def points_of_rows(self) -> Labels: ...
    def multiplicities(self) -> NDArray[np.int64]: ...
