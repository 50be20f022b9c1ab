"""DBSCAN on Dask."""

import math
from functools import partial
from typing import Any, Self

import numpy as np

from covey import cluster
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices, copy_rows
from covey._core.base import fit_method, public
from covey._core.progress import begin_fit
from covey._spatial.index import NeighbourIndex
from covey.distributed._blocks import Block, Blocks
from covey.distributed._lazy import LazyPredict
from covey.distributed._regions import Cut, cut_space, dealt
from covey.distributed._seams import Piece, cluster_region, join_seams, name_rows
from covey.distributed._tasks import computed, is_dask, shared, tasks

_METRICS = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "haversine")
_SAMPLE_PER_REGION = 300  # rows
_FEWEST_ROWS = 2**16  # in a region, if there are many blocks


@public
class DBSCAN(LazyPredict, cluster.DBSCAN):
    """`covey.cluster.DBSCAN`, with the same parameters and labels, that also takes Dask collections of few columns.

    On those, the metric must be "euclidean", "sqeuclidean", "manhattan", "chebyshev", "haversine", or "minkowski"
    without weights, and no `sample_weight` may be negative. `labels_`, `core_sample_indices_` and `components_` are
    Dask arrays. `predict` and pickling fetch them, so then they must fit on one machine.

    Examples
    --------
    >>> import dask.array as da
    >>> from covey.distributed import DBSCAN
    >>> DBSCAN(1, min_samples=2).fit_predict(da.from_array([[0], [10], [1], [11], [50]], chunks=2)).compute().tolist()
    [0, 1, 0, 1, -1]
    """

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        return (self._fit_blocks if is_dask(X) else super().fit)(X, y, sample_weight)

    @fit_method
    def _fit_blocks(self, X: Data, y: Data, sample_weight: Data) -> Self:
        from dask import persist

        blocks, task = Blocks(X, self, sample_weight), begin_fit(self, X, y, sample_weight)
        index = self._index_for(Rows(np.full((2, blocks.d), blocks.largest)), self.p)
        if index.metric not in _METRICS or index.params.keys() - {"p"}:
            raise ValueError(f"On Dask, the metric must be one of {_METRICS}, with no weights; it is {self.metric!r}.")
        local = cluster.DBSCAN(**self.get_params())
        found = tasks(partial(cluster_region, local), [[pieces] for pieces in self._deal(blocks, index.metric)], nout=2)
        held = persist(*(part for pair in found for part in pair))
        names = map(shared, join_seams(computed(held[::2])))
        sent = tasks(
            partial(name_rows, blocks.firsts[blocks.numbers]),
            list(zip(held[1::2], names, strict=True)),
            nout=len(blocks.numbers),
        )
        coded = persist(*blocks.each(_in_order, own=[list(parts) for parts in zip(*sent, strict=True)]))
        self.labels_ = blocks.assembled(list(coded), np.intp) >> 1
        self.core_sample_indices_ = blocks.assembled(blocks.each(_core_ids, own=coded), np.intp, known=False)
        self.components_ = blocks.assembled(
            blocks.each(_core_rows, own=coded), blocks.dtype, known=False, width=blocks.d
        )
        self._eps, self._index = float(self.eps), NeighbourIndex(np.empty((0, blocks.d)), index.metric, index.params)
        task.end(dict)
        return self

    def _deal(self, blocks: Blocks, metric: Any) -> list[list[Any]]:
        """Return, for each region, its piece of each block."""
        count = min(len(blocks.numbers), max(blocks.n // _FEWEST_ROWS, 8))
        reach = (math.sqrt(self.eps) if metric == "sqeuclidean" else self.eps) * (1 + 1e-9) + 1e-14 * (
            metric == "haversine"
        )
        sample = np.vstack(computed(blocks.each(_sample, metric, _SAMPLE_PER_REGION * count / blocks.n)))
        space, count = cut_space(sample, count, reach)
        return [list(pieces) for pieces in zip(*blocks.each(_pieces, metric, space, reach, nout=count), strict=True)]

    def _fetch(self) -> None:
        if is_dask(getattr(self, "labels_", None)):
            arrays = computed([self.labels_, self.core_sample_indices_, self.components_])
            self.labels_, self.core_sample_indices_, self.components_ = arrays
            self._index = NeighbourIndex(self.components_, self._index.metric, self._index.params)

    def predict(self, X: Data) -> Data:
        """Return the cluster of each row's nearest core row within `eps`, or -1; for a Dask collection, lazily."""
        self._fetch()
        return super().predict(X)

    def __getstate__(self) -> dict[str, Any]:
        self._fetch()
        return super().__getstate__()


def _coordinates(matrix: Floats, metric: str) -> Floats:
    """Coordinates in none of which two neighbours differ by more than the reach."""
    if metric != "haversine":
        return matrix
    latitudes, longitudes = matrix.astype(np.float64).T
    return np.column_stack([np.sin(latitudes), *(np.cos(latitudes) * f(longitudes) for f in (np.cos, np.sin))])


def _sample(block: Block, metric: str, share: float) -> Floats:
    n = len(block.matrix)
    ids = np.random.default_rng(block.number).integers(n, size=math.ceil(min(share, 1) * n))
    return _coordinates(block.matrix[ids], metric).astype(np.float64)


def _pieces(block: Block, metric: str, space: Cut | int, reach: float) -> list[Piece]:
    n, weights = len(block.matrix), block.weights
    parts = list(dealt(_coordinates(block.matrix, metric), space, reach, np.arange(n), np.ones(n, bool)))
    several = np.bincount(np.concatenate([ids for ids, _ in parts]), minlength=n) > 1
    return [
        Piece(
            copy_rows(block.matrix, ids),
            None if weights is None else weights[ids],
            ids + block.first,
            own,
            several[ids],
        )
        for ids, own in parts
    ]


def _in_order(block: Block, parts: list[Indices]) -> Indices:
    (ids, coded), result = np.hstack(parts), np.empty(len(block.matrix), np.intp)
    result[ids - block.first] = coded
    return result


def _core_ids(block: Block, coded: Indices) -> Indices:
    return np.flatnonzero(coded & 1) + block.first


def _core_rows(block: Block, coded: Indices) -> Floats:
    return block.matrix[np.flatnonzero(coded & 1)]
