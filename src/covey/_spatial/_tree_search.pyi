from covey._core._rows import Rows
from covey._spatial._copies import Copies
from covey._spatial._projection import Projection
from covey._spatial._search import Search

class TreeSearch(Search):
    def __init__(
        self,
        rows: Rows,
        copies: Copies,
        metric: str,
        shape: str | None,
        power: float,
        projection: Projection | None,
        marks_zeros: bool,
    ) -> None: ...
