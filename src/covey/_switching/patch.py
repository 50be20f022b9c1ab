"""Puts covey's names in the place of scikit-learn's."""

import functools
import multiprocessing
import sys
from importlib import import_module
from typing import Any

from joblib.externals.loky import get_reusable_executor

_PACKAGES = (
    "cluster",
    "covariance",
    "decomposition",
    "ensemble",
    "manifold",
    "metrics",
    "mixture",
    "neighbors",
    "semi_supervised",
    "svm",
)


class _Marker(str):
    """An entry of `sys.path` that names no folder. Workers are sent that list, and loading this patches them."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _patch_worker, ()


_MARKER = _Marker("<covey.patch_sklearn>")


@functools.cache
def counterparts() -> dict[str, tuple[Any, Any]]:
    """Return scikit-learn's class or function, and covey's, for each name that both have."""
    # Its modules must take their own names before any is replaced. This is the one other that takes some.
    import_module("sklearn.feature_selection")
    pairs = {}
    for package in _PACKAGES:
        theirs, ours = import_module(f"sklearn.{package}"), import_module(f"covey.{package}")
        shared = (name for name in ours.__all__ if name in theirs.__all__)
        pairs.update({name: (getattr(theirs, name), getattr(ours, name)) for name in shared})
    return pairs


def _replace_names(*, undo: bool = False) -> None:
    """Private modules stay as they are: scikit-learn's own code and pickles find its classes there."""
    pairs = counterparts()
    for path, module in list(sys.modules.items()):
        for name, pair in pairs.items() if path.startswith("sklearn.") and "._" not in path else ():
            old, new = pair[::-1] if undo else pair
            if vars(module).get(name) is old:
                setattr(module, name, new)


def _patch_worker() -> str:
    _replace_names()
    return _MARKER


def _retire_workers() -> None:
    """joblib keeps its workers for the next call, and they would stay as they were."""
    if any(child.name.startswith("Loky") for child in multiprocessing.active_children()):
        get_reusable_executor(reuse=True).shutdown()


def patch_sklearn() -> None:
    """Make scikit-learn's public modules give covey's estimators and functions, wherever covey has them.

    Call it before those names are imported: one that was imported earlier stays scikit-learn's. It also holds in
    worker processes that joblib or multiprocessing start from then on.

    Examples
    --------
    >>> import covey
    >>> covey.patch_sklearn()
    >>> from sklearn.cluster import KMeans
    >>> KMeans.__module__
    'covey.cluster'
    >>> covey.unpatch_sklearn()
    """
    _replace_names()
    if _MARKER not in sys.path:
        sys.path.append(_MARKER)
        _retire_workers()


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Names that were imported meanwhile, and models made from them, stay covey's."""
    _replace_names(undo=True)
    if _MARKER in sys.path:
        sys.path.remove(_MARKER)
        _retire_workers()


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext covey`."""
    patch_sklearn()


def unload_ipython_extension(shell: Any) -> None:
    """Called by `%unload_ext covey`."""
    unpatch_sklearn()
