"""Times a call and watches its memory, in a process of its own, which may be killed for want of memory."""

import math
import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, NamedTuple

import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from covey._core.threads import thread_limit
from covey._switching.patch import unpatch_sklearn

_WATCH_EVERY = 0.004  # seconds; about 10 MB can be filled in that time
_REPEAT_FOR = 0.5  # seconds
_MOST_REPEATS = 5


class Trial(NamedTuple):
    """If the call did not finish, `failure` says why, and the figures are those until then."""

    seconds: float
    peak_bytes: int
    answer: Any = None
    failure: str | None = None


_call: Callable[[], Any]  # in the worker


def _receive(call: Callable[[], Any]) -> int:
    global _call
    _call = call
    unpatch_sklearn()
    warnings.simplefilter("ignore")
    return os.getpid()


def _run() -> tuple[float, float, int, Any]:
    """Return the best time, when the first run ended and the memory then, and the answer."""
    start = time.perf_counter()
    answer = _call()
    times, ended, memory = [time.perf_counter() - start], time.time(), psutil.Process().memory_info().rss
    while sum(times) < _REPEAT_FOR and len(times) < _MOST_REPEATS:  # a first run also pays for lazy imports
        start = time.perf_counter()
        _call()
        times.append(time.perf_counter() - start)
    return min(times), ended, memory, answer


def _watch(worker: psutil.Process, run: Future[Any], deadline: float) -> list[tuple[float, int]]:
    """Return the worker's resident memory, and when, until the run ends or it is too late."""
    samples = []
    ended: list[Future[Any]] = []
    run.add_done_callback(ended.append)  # Ctrl-C amid a poll of the Future could leave it locked
    with suppress(psutil.NoSuchProcess):
        while not ended and time.time() < deadline:
            samples.append((time.time(), worker.memory_info().rss))
            time.sleep(_WATCH_EVERY)
    wait([run], 1 if time.time() < deadline else 0)
    return samples


def run_trial(call: Callable[[], Any], timeout: float | None) -> Trial:
    """The memory is the most that was resident beyond the data, seen from outside so that the GIL cannot hide it."""
    pool = ProcessPoolExecutor(1, env={"OMP_NUM_THREADS": str(thread_limit())})
    try:
        worker = psutil.Process(pool.submit(_receive, call).result())
        before, start, run = worker.memory_info().rss, time.time(), pool.submit(_run)
        samples = [(start, before), *_watch(worker, run, start + (timeout or math.inf))]
        if run.done() and run.exception() is None:
            seconds, ended, memory, answer = run.result()
            return Trial(seconds, max(memory, *(size for when, size in samples if when <= ended)) - before, answer)
        return Trial(time.time() - start, max(size for _, size in samples) - before, failure=_reason(run))
    finally:
        pool.shutdown(kill_workers=True)


def _reason(run: Future[Any]) -> str:
    if not run.done():
        return "it was stopped at the timeout"
    if isinstance(error := run.exception(), BrokenProcessPool):
        return "its process died, perhaps for want of memory"
    return f"{type(error).__name__}: {error}"
