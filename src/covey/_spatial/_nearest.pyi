from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices
from covey._spatial._search import Search

def nearest_rows(
    search: Search, queries: Rows | None, k: int, skip_own: bool = False, radius: float = ...
) -> tuple[Floats, Indices]: ...
