from typing import Any

from numpy.typing import NDArray

from covey._core._rows import Rows
from covey._core.arrays import Floats, Labels
from covey._spatial._search import Search

def prim_on_edges(search: Search, cores: Floats, rounds: list[NDArray[Any]]) -> tuple[Labels, Labels, Floats]: ...
def prim_on_matrix(distances: Rows, cores: Floats) -> tuple[Labels, Floats]: ...
def is_symmetric(distances: Rows) -> bool: ...
