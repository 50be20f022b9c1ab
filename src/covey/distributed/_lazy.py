"""A fitted model's answers about a Dask array or data frame, as a Dask array."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from covey._core.arrays import Data
from covey._core.base import public
from covey.distributed._blocks import stand_in
from covey.distributed._tasks import is_dask, shared, threads_each, within


@public
def lazily(method: Callable[[Data], Any], X: Data) -> Data:
    """Return `method(X)` as a Dask array, which is computed a block at a time when it is asked for.

    Parameters
    ----------
    method : method of a fitted estimator or pipeline
        One that answers each row by itself, such as `model.predict`, `model.transform` or `model.score_samples`.
        A later fit of the model does not change the result.
    X : Dask array or data frame of shape (n_samples, n_features)
        The rows. Its blocks may be uneven, empty or of unknown size.

    Examples
    --------
    >>> import dask.array as da
    >>> from covey.cluster import DBSCAN
    >>> from covey.distributed import lazily
    >>> model = DBSCAN(2, min_samples=2).fit([[0], [1], [8], [9]])
    >>> lazily(model.predict, da.from_array([[0.5], [5], [9.5]], chunks=2)).compute().tolist()
    [0, -1, 1]
    """
    if not is_dask(X):
        raise TypeError(f"X must be a Dask array or data frame; it is a {type(X).__name__}.")
    if not hasattr(method, "__self__") or "fit" in method.__name__.split("_"):
        raise TypeError(f"method must be that of a fitted estimator, such as model.predict; it is {method!r}.")
    method = getattr(snapshot(method.__self__), method.__name__)
    empty = _empty_answer(method, X)
    if hasattr(X, "columns"):
        job = shared((threads_each(X.npartitions), method))
        return _from_frame(X, job, empty)
    X = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
    shape = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
    return X.map_blocks(_answer, shared((threads_each(X.npartitions), method)), shared(empty), meta=empty, **shape)


def snapshot(model: Any) -> Any:
    """A copy to send to workers. A fit replaces a model's arrays and never writes into them, so it can be shallow."""
    model = copy.copy(model)
    for name in [name for name in vars(model) if name.startswith("_") and "callback" in name]:
        delattr(model, name)  # a fit's listeners stay here
    if hasattr(model, "steps"):
        model.steps = [(name, snapshot(step)) for name, step in model.steps]
    return model


def _empty_answer(method: Callable[[Data], Any], X: Data) -> Any:
    """The type and width of an answer, found without computing X unless the model refuses a row of zeros."""
    zeros = stand_in(X)
    try:
        answer = method(zeros)
    except ValueError:
        if hasattr(X, "columns"):
            answer = method(X.head(1, npartitions=-1))
        else:
            answer = method(X.copy().compute_chunk_sizes()[:1].compute())
    if isinstance(answer, tuple) or np.shape(np.asarray(answer))[:1] != (1,):
        raise TypeError(f"{method.__name__} must give a dense array with an entry for each row, and does not.")
    return np.asarray(answer)[:0]


def _from_frame(X: Data, job: Any, empty: Any) -> Data:
    import dask.array as da
    from dask import delayed

    answers = (delayed(_answer)(part, job, shared(empty)) for part in X.to_delayed())
    return da.concatenate([da.from_delayed(answer, (np.nan, *empty.shape[1:]), meta=empty) for answer in answers])


def _answer(block: Data, job: Any, empty: Any) -> Any:
    return np.asarray(within(job, block), empty.dtype) if block.shape[0] else empty


class LazyAnswers:
    """For a subclass of a one-machine estimator. Given anything but a Dask collection, it is that estimator."""

    def _ask(self, name: str, X: Data) -> Data:
        return lazily(getattr(self, name), X) if is_dask(X) else getattr(super(), name)(X)

    def __getstate__(self) -> dict[str, Any]:
        """A lazy attribute would take the graph of the data with it."""
        state: dict[str, Any] = super().__getstate__()  # type: ignore[assignment]
        return {name: value for name, value in state.items() if not is_dask(value)}


class LazyPredict(LazyAnswers):
    def predict(self, X: Data) -> Data:
        """Return each row's label; for a Dask collection, as a lazy array."""
        return self._ask("predict", X)


class LazyTransform(LazyAnswers):
    def transform(self, X: Data) -> Data:
        """Return each row's coordinates; for a Dask collection, as a lazy array."""
        return self._ask("transform", X)


class LazyScores(LazyAnswers):
    def score_samples(self, X: Data) -> Data:
        """Return each row's score; for a Dask collection, as a lazy array."""
        return self._ask("score_samples", X)
