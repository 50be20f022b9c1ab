"""Keeps Ctrl-C working through a long call that never looks for it, such as one into LAPACK or SuperLU."""

import atexit
import math
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

Result = TypeVar("Result")

_SMALL = 2e6  # values
_running: set[Future[Any]] = set()


def detached(call: Callable[[], Result], size: float = math.inf) -> Result:
    """Make the call on another thread, unless the `size` of its arrays is small. It must release the GIL.

    After Ctrl-C it runs on to its end, unheard, so it must write to nothing that outlives the fit.
    """
    if size < _SMALL or threading.current_thread() is not threading.main_thread():
        return call()
    future: Future[Result] = Future()
    threading.Thread(target=_settle, args=(future, call), daemon=True).start()
    while not wait([future], 0.1).done:  # on Windows, nothing interrupts a wait without a limit
        pass
    return future.result()


def _settle(future: Future[Result], call: Callable[[], Result]) -> None:
    _running.add(future)
    try:
        future.set_result(call())
    except BaseException as error:
        future.set_exception(error)
    _running.discard(future)


@atexit.register
def _outlast_abandoned_calls() -> None:
    """A normal exit frees BLAS's buffers, and would crash them. A script that dies of Ctrl-C frees nothing."""
    if getattr(sys, "last_type", None) is not KeyboardInterrupt or hasattr(sys, "ps1"):
        wait(_running.copy())


if os.name == "posix":
    os.register_at_fork(after_in_child=_running.clear)
