from numpy.typing import DTypeLike

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices

def all_path_lengths(graph: Data, dtype: DTypeLike) -> Floats: ...
def path_kernel(paths: Rows, starts: Indices, neighbours: Indices, distances: Floats, out: Floats) -> None: ...
