import numpy as np
from numpy.typing import NDArray

from covey._core.arrays import Indices, Labels
from covey._spatial._search import Search

def label_by_search(
    search: Search, eps: float, weights: NDArray[np.int64] | None, needed: int
) -> tuple[Labels, NDArray[np.bool_]]: ...
def label_by_graph(
    starts: Indices,
    neighbours: Indices,
    own: NDArray[np.int64],
    weights: NDArray[np.int64],
    needed: int,
    seeds: Indices,
) -> tuple[Labels, NDArray[np.bool_]]: ...
