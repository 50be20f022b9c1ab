"""Sets the pool's size at import, and lets threadpoolctl change it."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from importlib.metadata import version
from itertools import takewhile
from typing import Any

import joblib
import threadpoolctl

from covey._core._pool import set_thread_limit, thread_limit, threads_allowed

__all__ = ["thread_limit"]


class PoolController(threadpoolctl.LibController):
    # Programs limit scikit-learn's kernels under this name, and must limit ours unchanged.
    user_api = "openmp"
    internal_api = "covey"
    filename_prefixes = ("_pool.",)
    check_symbols = ("covey_thread_limit",)

    def get_num_threads(self) -> int:
        return thread_limit()

    def set_num_threads(self, num_threads: int) -> None:
        set_thread_limit(num_threads)

    def get_version(self) -> str:
        return _VERSION


def _default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()  # a list is for nested levels
    return int(asked) if asked.isdecimal() and int(asked) > 0 else joblib.cpu_count()


_VERSION = version("covey")
set_thread_limit(_default_threads())
threadpoolctl.register(PoolController)


def call_each(function: Callable[[Any], object], items: Sequence[Any]) -> None:
    """Share brief calls of NumPy's, which release the GIL, among as many threads as the pool may use."""
    waiting = iter(items)
    errors: list[BaseException] = []

    def work() -> None:  # not through Futures, which Ctrl-C can leave locked
        try:
            for item in takewhile(lambda _: not errors, waiting):
                function(item)
        except BaseException as error:
            errors.append(error)

    helpers = [threading.Thread(target=work, daemon=True) for _ in range(1, min(threads_allowed(), len(items) // 2))]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]


class _OneBlasThread:
    """A context in which BLAS keeps to one thread, for loops that mix its calls with the pool's.

    Its idle threads spin, and NumPy and SciPy each have their own. The limit is the whole process's, so the first
    Python thread to enter sets it and the last to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @functools.cached_property
    def _libraries(self) -> Any:
        return threadpoolctl.ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._libraries.limit(limits=1)
                self._let_go()
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()
                self._let_go()

    def _let_go(self) -> None:
        """Once a thread has set a limit, threadpoolctl ignores all others until that one leaves a limit's block."""
        with self._libraries.limit():
            pass


one_blas_thread = _OneBlasThread()
