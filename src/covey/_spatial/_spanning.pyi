from typing import Any

from numpy.typing import NDArray

from covey._core.arrays import Floats
from covey._spatial._search import Search

def spanning_edges(search: Search, min_samples: int, alpha: float) -> tuple[Floats, list[NDArray[Any]]]: ...
