from covey._core._rows import Rows
from covey._spatial._search import Search

class TableSearch(Search):
    def __init__(self, distances: Rows) -> None: ...
