"""A Dask array or data frame as checked blocks of rows, and passes over them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._core.validation import check_rows, check_squares, check_weights
from covey._linalg._scatter import mean_and_scatter
from covey._linalg.centred import mean_and_gram
from covey.distributed._tasks import Lazy, computed, is_dask, memory_in_all, merged, tasks

_HELD_SHARE = 0.25  # of all the memory; larger data is computed again for each pass


class Block(NamedTuple):
    matrix: Floats
    weights: Floats | None
    number: int
    first: int  # its first row's place among all

    @property
    def rows(self) -> Rows:
        """They are known to be valid, so gaps are not looked for."""
        return check_rows(self.matrix, allow_nan=True, allow_infinity=True)

    @property
    def unscanned(self) -> Rows:
        """The same, for kernels that need not know the largest value."""
        return check_rows(self.matrix, scan=False)


class Moments(NamedTuple):
    weight: float
    mean: Floats
    scatter: Floats  # the products about the mean, or their diagonal

    def __or__(self, other: "Moments") -> "Moments":
        """Merge two (Chan, Golub and LeVeque, 1979)."""
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        between = (np.outer(gap, gap) if self.scatter.ndim == 2 else gap * gap) * (self.weight / weight * other.weight)
        return Moments(weight, self.mean + gap * (other.weight / weight), self.scatter + other.scatter + between)


def stand_in(X: Data) -> Data:
    """Return one row of zeros with the columns and types of a Dask array or data frame."""
    if X.ndim != 2 or not X.shape[1] > 0:
        raise ValueError(f"X must have two dimensions, and a known number of columns above 0; its shape is {X.shape}.")
    if not hasattr(X, "columns"):
        return np.zeros((1, X.shape[1]), X.dtype)
    import pandas as pd

    return pd.DataFrame(np.zeros((1, X.shape[1]), _float_type(X)), columns=X.columns)


def _float_type(X: Data) -> type:
    kinds = X.dtypes if hasattr(X, "columns") else [X.dtype]
    return np.float32 if all(str(kind).lower() == "float32" for kind in kinds) else np.float64


def as_array(X: Data) -> Data:
    """Return a Dask array of floats whose blocks are whole rows."""
    if hasattr(X, "columns"):
        return X.astype(_float_type(X)).to_dask_array()
    return (X if X.numblocks[1] == 1 else X.rechunk({1: -1})).astype(_float_type(X))


class Blocks:
    """It has those attributes of `Rows` that the checks of a fit read. Empty blocks are left out."""

    sparse = False

    def __init__(
        self, X: Data, estimator: Any, sample_weight: Data = None, *, reset: bool = True, gaps: bool = False
    ) -> None:
        """With `gaps`, NaN and infinity are allowed."""
        probe = check_rows(stand_in(X), estimator, reset=reset)
        self.array, self.d, self.dtype, self.held = as_array(X), probe.d, probe.dtype, False
        if reset:
            self._hold_if_small(self.array.shape[0])
        surveys = computed(tasks(partial(_survey, gaps), [[part] for part in self.array.to_delayed().ravel()]))
        self.sizes, self.largest = np.array([size for size, _ in surveys]), max(largest for _, largest in surveys)
        self.n, self.firsts = int(self.sizes.sum()), np.cumsum(self.sizes) - self.sizes
        if not self.n:
            raise ValueError(f"X has 0 samples, in {len(self.sizes)} empty blocks.")
        if reset and not self.held:
            self._hold_if_small(self.n)
        self.numbers = np.flatnonzero(self.sizes)
        weights = [None] * len(self.sizes) if sample_weight is None else self._aligned(sample_weight)
        matrices = self.array.to_delayed().ravel()
        self._arguments = [(matrices[i], weights[i], i, int(self.firsts[i])) for i in self.numbers.tolist()]
        self.total, self.n_weighted = float(self.n), self.n
        if sample_weight is not None:
            self._weigh()

    def _hold_if_small(self, n: float) -> None:
        """An unknown size is NaN, and not small."""
        if n * self.d * self.dtype.itemsize <= _HELD_SHARE * memory_in_all():
            self.array, self.held = self.array.persist(), True

    def _aligned(self, weights: Data) -> list[Lazy]:
        import dask.array as da

        if not is_dask(weights):
            weights = da.from_array(check_weights(weights, self.n), name=False)
        weights = weights.astype(np.float64)
        weights = weights.to_dask_array() if hasattr(weights, "to_dask_array") else weights.copy()
        if np.isnan(weights.shape).any():
            weights.compute_chunk_sizes()
        if weights.shape != (self.n,):
            raise ValueError(f"sample_weight has shape {weights.shape}, but X has {self.n} rows.")
        parts = weights.rechunk((tuple(self.sizes[self.numbers].tolist()),))
        by_number = dict(
            zip(self.numbers.tolist(), (parts.persist() if self.held else parts).to_delayed(), strict=True)
        )
        return [by_number.get(number) for number in range(len(self.sizes))]

    def _weigh(self) -> None:
        total, count = self.reduce(_weigh, np.add)
        self.total, self.n_weighted = float(total), int(count)
        if not self.total:
            raise ValueError("Every sample_weight is zero, so there is nothing to learn from.")

    def each(self, function: Callable[..., Any], *args: Any, nout: int | None = None, own: Any = None) -> list[Lazy]:
        """Return the tasks `function(block, *args)`. With `own`, a list, each block's item follows its block."""
        job = partial(_on_block, function, args)
        job.__name__ = function.__name__  # type: ignore[attr-defined]
        extras = [()] * len(self.numbers) if own is None else [(item,) for item in own]
        return tasks(job, [(*given, *extra) for given, extra in zip(self._arguments, extras, strict=True)], nout)

    def reduce(self, function: Callable[..., Any], merge: Callable[[Any, Any], Any], *args: Any) -> Any:
        return merged(self.each(function, *args), merge)

    def moments(self, order: str) -> Moments:
        """`order` is "products" or "squares"."""
        return self.reduce(_moments, Moments.__or__, order)

    def assembled(self, values: list[Lazy], dtype: Any, *, known: bool = True, width: int | None = None) -> Data:
        """Return a Dask array, in the blocks of X, from a task for each block that is not empty."""
        import dask.array as da

        tail, by_number = () if width is None else (width,), dict(zip(self.numbers.tolist(), values, strict=True))
        parts = [
            da.from_delayed(by_number.get(i, _nothing(tail, dtype)), (int(size) if known else np.nan, *tail), dtype)
            for i, size in enumerate(self.sizes)
        ]
        return da.concatenate(parts)


def _nothing(tail: tuple[int, ...], dtype: Any) -> Lazy:
    from dask import delayed

    return delayed(np.empty)((0, *tail), dtype)


def _on_block(function: Callable[..., Any], args: tuple[Any, ...], *given: Any) -> Any:
    return function(Block(*given[:4]), *given[4:], *args)


def _survey(gaps: bool, matrix: Data) -> tuple[int, float]:
    if not matrix.shape[0]:
        return 0, 0.0
    rows = check_rows(matrix, sparse=None, allow_nan=gaps, allow_infinity=gaps)
    return rows.n, rows.largest


def _weigh(block: Block) -> Floats:
    assert block.weights is not None
    if block.weights.any():
        check_weights(block.weights, len(block.matrix))
        if np.isfinite((rows := block.rows).largest):
            check_squares(rows, block.weights)
    return np.array([block.weights.sum(), np.count_nonzero(block.weights)])


def _moments(block: Block, order: str) -> Moments:
    rows = block.unscanned
    if block.weights is None and order == "products":
        return Moments(rows.n, *mean_and_gram(rows))
    return Moments(*mean_and_scatter(rows, block.weights, order))
