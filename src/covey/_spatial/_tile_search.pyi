from collections.abc import Callable

from covey._core._rows import Rows
from covey._spatial._copies import Copies
from covey._spatial._search import Search
from covey._spatial._tiles import Tiles

class TileSearch(Search):
    def __init__(
        self,
        rows: Rows,
        copies: Copies,
        tiles_for: Callable[[Rows, int], Tiles | None],
        shape: str | None,
        power: float,
        measured: str | None,
    ) -> None: ...
