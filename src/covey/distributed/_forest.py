"""The isolation forest on Dask. Each tree's rows go to the task that grows it, and no others move."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covey import ensemble
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import public
from covey._core.validation import check_weights
from covey.distributed._blocks import Block, Blocks
from covey.distributed._lazy import LazyPredict, LazyScores, snapshot
from covey.distributed._tasks import computed, is_dask, merged, shared, tasks
from covey.ensemble._bagging import Bagging
from covey.ensemble._iforest import grown

_VALUES_PER_TASK = 1 << 23  # in the rows of the trees that grow together
_BINS = 1 << 14  # of the scores


@public
class IsolationForest(LazyPredict, LazyScores, ensemble.IsolationForest):
    """`covey.ensemble.IsolationForest`, with the same parameters and attributes, that also takes Dask collections.

    The same seed gives the same trees. One tree's `max_samples` rows must fit on a worker, and any weights on
    the client.

    Examples
    --------
    >>> import dask.array as da
    >>> from covey.distributed import IsolationForest
    >>> X = da.from_array([[0], [1], [2], [1], [90]], chunks=2)
    >>> IsolationForest(contamination=0.2, random_state=0).fit_predict(X).compute().tolist()
    [1, 1, 1, 1, -1]
    """

    def _training_rows(self, X: Data, sample_weight: Data) -> tuple[Any, int, Floats | None]:
        if not is_dask(X):
            return super()._training_rows(X, sample_weight)
        blocks = Blocks(X, self, gaps=True)
        return (
            blocks,
            blocks.n,
            check_weights(sample_weight.compute() if is_dask(sample_weight) else sample_weight, blocks.n),
        )

    def _grow(self, rows: Any, draws: dict[str, Any], seeds: NDArray[np.uint32]) -> NDArray[np.void]:
        if not isinstance(rows, Blocks):
            return super()._grow(rows, draws, seeds)
        count = min(math.ceil(len(seeds) * draws["size"] * rows.d / _VALUES_PER_TASK), len(seeds))
        groups, plan = np.array_split(seeds, count), shared(draws)
        wanted = tasks(_drawn_rows, [(plan, group) for group in groups])
        picked = [rows.each(_pick, own=[ids] * len(rows.numbers)) for ids in wanted]
        return np.concatenate(
            computed(tasks(_grow, [(plan, *each) for each in zip(groups, wanted, picked, strict=True)]))
        )

    def _offset(self, X: Data, rows: Any, contamination: float) -> float:
        if not isinstance(rows, Blocks):
            return super()._offset(X, rows, contamination)
        from dask import persist

        scores = rows.each(_scores, snapshot(self))
        return _quantile(persist(*scores) if rows.held else scores, (rows.n - 1) * (100 * contamination / 100))

    def decision_function(self, X: Data) -> Data:
        """Return `score_samples` less `offset_`; for a Dask collection, as a lazy array."""
        return self._ask("decision_function", X)

    def explain(self, X: Data) -> Data:
        """Return each column's share in each row's score; for a Dask collection, as a lazy array."""
        return self._ask("explain", X)


def _drawn_rows(draws: dict[str, Any], seeds: NDArray[np.uint32]) -> Indices:
    bagging = Bagging(**draws)
    return np.unique(np.concatenate([bagging.for_seed(seed)[2] for seed in seeds]))


def _pick(block: Block, ids: Indices) -> Floats:
    start, stop = ids.searchsorted([block.first, block.first + len(block.matrix)])
    return block.matrix[ids[start:stop] - block.first]


def _grow(draws: dict[str, Any], seeds: NDArray[np.uint32], ids: Indices, parts: list[Floats]) -> NDArray[np.void]:
    return grown(Rows(np.concatenate(parts)), draws, seeds, ids)


def _scores(block: Block, model: IsolationForest) -> Floats:
    return model.score_samples(block.rows)


def _quantile(scores: Any, rank: float) -> float:
    """Return the score of this rank, exactly: count them in bins, and fetch only the bins that hold it."""
    ranks, parts = np.array([math.floor(rank), math.ceil(rank)]), [[part] for part in scores]
    ends = merged(tasks(_count_bins, parts), np.add).cumsum()
    low, high = ends.searchsorted(ranks, side="right")
    values, counts = np.hstack(computed(tasks(partial(_distinct_within, low, high), parts)))
    order = np.argsort(values)
    below, above = values[order][counts[order].cumsum().searchsorted(ranks - (ends[low - 1] if low else 0), "right")]
    return np.quantile([below, above], rank - ranks[0])


def _bins(scores: Floats) -> Indices:
    return ((scores + 1) * _BINS).astype(np.intp)


def _count_bins(scores: Floats) -> Indices:
    return np.bincount(_bins(scores), minlength=_BINS + 1)


def _distinct_within(low: int, high: int, scores: Floats) -> Floats:
    bins = _bins(scores)
    return np.array(np.unique(scores[(bins >= low) & (bins <= high)], return_counts=True))
