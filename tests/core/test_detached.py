"""Ctrl-C gets through calls that never look for it."""

import itertools
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from helpers import assert_identical, blobs, in_new_process

from covey._core.detached import _running, detached
from covey._core.threads import call_each
from covey.ensemble import IsolationForest, _iforest


def test_results_and_errors_come_back():
    assert detached(threading.get_ident) != threading.get_ident()
    assert detached(threading.get_ident, size=10) == threading.get_ident()
    with pytest.raises(np.linalg.LinAlgError):
        detached(lambda: np.linalg.cholesky([[-1.0]]))


def test_ctrl_c_does_not_wait_for_the_call():
    release, ended = threading.Event(), threading.Event()

    def call():
        while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "detached":
            time.sleep(0.01)  # Python's own `Thread.start` can lose the interruption
        signal.raise_signal(signal.SIGINT)
        release.wait(60)
        ended.set()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            detached(call)
        assert not ended.is_set()
    finally:
        release.set()
        signal.signal(signal.SIGINT, before)


SCRIPT = """
import signal, sys, threading, time
from covey._core.detached import detached

def call():
    while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "detached":
        time.sleep(0.01)
    signal.raise_signal(signal.SIGINT)
    time.sleep({seconds})
    print("ended")

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    detached(call)
except {caught}:
    pass
"""


@pytest.mark.parametrize(("caught", "seconds", "printed"), [("KeyboardInterrupt", 1, b"ended"), ("OSError", 60, b"")])
def test_only_a_normal_exit_waits_for_an_abandoned_call(caught, seconds, printed):
    script = SCRIPT.format(caught=caught, seconds=seconds)
    assert subprocess.run([sys.executable, "-c", script], input=b"", capture_output=True).stdout.strip() == printed


def interrupt_at_every_step():
    """Return how many steps there were, and how many calls were left running."""
    for step in itertools.count():
        countdown = itertools.count(step, -1)

        def trace(frame, event, _, countdown=countdown):
            if event in ("call", "return") and next(countdown) == 0:
                raise KeyboardInterrupt
            return trace

        sys.settrace(trace)
        try:
            detached(lambda: time.sleep(0.002))
        except (KeyboardInterrupt, RuntimeError):  # Python's own `Thread.start` can turn one into the other
            continue
        finally:
            sys.settrace(None)
        break
    for thread in _running.copy():
        thread.join(10)
    return step, len(_running)


def test_ctrl_c_at_any_step_leaves_no_call_stuck():
    steps, stuck = in_new_process(interrupt_at_every_step)
    assert steps > 10
    assert stuck == 0


def test_shared_calls_all_run_or_stop_at_an_error():
    seen = []
    call_each(seen.append, range(50))
    assert sorted(seen) == list(range(50))
    with pytest.raises(ZeroDivisionError):
        call_each(lambda i: 1 / (i - 30), range(50))


def test_trees_grown_in_rounds_are_the_same(monkeypatch):
    X = blobs(500, 4)
    expected = IsolationForest(n_estimators=7, random_state=0).fit(X).score_samples(X)
    monkeypatch.setattr(_iforest, "_LARGEST_BRIEF", 0)
    assert_identical([IsolationForest(n_estimators=7, random_state=0).fit(X).score_samples(X)], [expected])
