from typing import Any

from covey._core._rows import Rows
from covey._core.arrays import Floats

FIELDS: dict[str, Any]

class Tree:
    def __init__(
        self, d: int, branching_factor: int, threshold: float, saved: dict[str, Any] | None = None
    ) -> None: ...
    def add(self, rows: Rows) -> None: ...
    def saved(self) -> dict[str, Any]: ...
    def leaf_centres(self) -> Floats: ...
