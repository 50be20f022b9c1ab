"""Sets the pool's size at import, and lets threadpoolctl change it."""

import os
from importlib.metadata import version

import joblib
import threadpoolctl

from covey._core._pool import set_thread_limit, thread_limit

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
