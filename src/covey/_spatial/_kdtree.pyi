from covey._core._rows import Rows
from covey._core.arrays import Labels

class Tree:
    order: Labels
    def __init__(self, rows: Rows, ids: Labels) -> None: ...
