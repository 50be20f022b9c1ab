"""Keeps Ctrl-C working through a long call that never looks for it, such as one into LAPACK or SuperLU."""

import atexit
import math
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, cast

Result = TypeVar("Result")

_SMALL = 2e6  # values
_running: set[threading.Thread] = set()


def detached(call: Callable[[], Result], size: float = math.inf) -> Result:
    """Make the call on another thread, unless the `size` of its arrays is small. It must release the GIL.

    After Ctrl-C it runs on to its end, unheard, so it must write to nothing that outlives the fit.
    """
    if size < _SMALL or threading.current_thread() is not threading.main_thread():
        return call()
    outcome: SimpleQueue[Any] = SimpleQueue()  # Ctrl-C can leave a Future locked, and its thread waiting for ever
    threading.Thread(target=_settle, args=(outcome, call), daemon=True).start()
    while True:
        with suppress(Empty):
            result, error = outcome.get(timeout=0.1)  # on Windows, nothing interrupts a wait without a limit
            break
    if error is not None:
        raise error
    return cast(Result, result)


def _settle(outcome: SimpleQueue[Any], call: Callable[[], Any]) -> None:
    _running.add(threading.current_thread())
    try:
        outcome.put((call(), None))
    except BaseException as error:
        outcome.put((None, error))
    _running.discard(threading.current_thread())


@atexit.register
def _outlast_abandoned_calls() -> None:
    """A normal exit frees BLAS's buffers, and would crash them. A script that dies of Ctrl-C frees nothing."""
    if getattr(sys, "last_type", None) is not KeyboardInterrupt or hasattr(sys, "ps1"):
        for thread in _running.copy():
            thread.join()


if os.name == "posix":
    os.register_at_fork(after_in_child=_running.clear)
