from typing import Any

from numpy.typing import NDArray

from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices
from covey._spatial._search import Search

def rows_within(
    search: Search, queries: Rows | None, radii: Floats, skip_own: bool, with_distances: bool, by_distance: bool
) -> tuple[Indices, Indices, Floats | None]: ...
def count_within(search: Search, queries: Rows | None, radii: Floats, chosen: Indices | None = None) -> int: ...
def points_within(search: Search, radius: float, most: int) -> tuple[Indices, Indices, NDArray[Any]] | None: ...
def split_rows(starts: Indices, values: NDArray[Any]) -> NDArray[Any]: ...
