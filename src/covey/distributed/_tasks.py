"""What covey asks of Dask: tasks, a fixed tree of merges, and a little about where they run."""

import functools
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from covey._core._pool import JobLimit
from covey._core.arrays import Data
from covey._core.memory import memory_limit
from covey._core.threads import thread_limit

Lazy = Any  # a delayed value
Table = TypeVar("Table", bound=tuple[Any, ...])

_BRANCHES = 8  # of the tree


def is_dask(X: Data) -> bool:
    return hasattr(X, "__dask_graph__")


def current_client() -> Any:
    """Return the client that would run a task, or None for a local scheduler."""
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def memory_in_all() -> float:
    if (client := current_client()) is None:
        return memory_limit()
    return sum(worker["memory_limit"] or 0 for worker in client.scheduler_info(n_workers=-1)["workers"].values())


def threads_each(n_tasks: int) -> int:
    """A worker has a slot for each of its cores. A local scheduler leaves cores idle only if the tasks are few."""
    return 1 if current_client() else max(thread_limit() // n_tasks, 1)


def within(job: tuple[int, Callable[..., Any]], *args: Any) -> Any:
    threads, function = job
    with JobLimit(threads):
        return function(*args)


def shared(value: Any) -> Lazy:
    """Make a value one node of the graph, so that it is sent once and not with each task."""
    from dask import delayed

    return delayed(value, traverse=False)


def tasks(function: Callable[..., Any], arguments: Sequence[Sequence[Any]], nout: int | None = None) -> list[Lazy]:
    """Return a task for each list of arguments. Each keeps to its share of the threads."""
    from dask import delayed

    name = getattr(function, "__name__", "covey").lstrip("_")
    run, job, token = delayed(within, nout=nout), shared((threads_each(len(arguments)), function)), uuid.uuid4().hex
    return [run(job, *own, dask_key_name=(f"{name}-{token}", i)) for i, own in enumerate(arguments)]


def merged(values: list[Lazy], merge: Callable[[Any, Any], Any]) -> Any:
    """Compute the values and merge them in order, in a tree that only their number decides."""
    from dask import delayed

    while len(values) > _BRANCHES:
        groups = (values[first : first + _BRANCHES] for first in range(0, len(values), _BRANCHES))
        values = [delayed(functools.reduce)(merge, group) for group in groups]
    return functools.reduce(merge, computed(values))


def leading(count: int, sign: int, *tables: Table) -> Table:
    """Join named tuples of columns, and keep the rows for which `sign` times the first column is least."""
    columns = [np.concatenate(each) for each in zip(*tables, strict=True)]
    kept = np.argsort(sign * columns[0], kind="stable")[:count]
    return type(tables[0])(*(column[kept] for column in columns))


def computed(values: Sequence[Lazy]) -> tuple[Any, ...]:
    from dask import compute

    return compute(*values, optimize_graph=False)
