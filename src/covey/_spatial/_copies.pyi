from covey._core._rows import Rows
from covey._core.arrays import Labels

class Copies:
    n_rows: int
    distinct: Labels
    firsts: Labels | None
    nexts: Labels | None
    def __init__(self, n_rows: int, firsts: Labels | None = None) -> None: ...

def find_copies(rows: Rows) -> Copies: ...
