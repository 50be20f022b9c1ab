"""Ctrl-C gets through calls that never look for it."""

import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from helpers import assert_identical, blobs

from covey._core.detached import detached
from covey.ensemble import IsolationForest, _iforest


def test_results_and_errors_come_back():
    assert detached(threading.get_ident) != threading.get_ident()
    assert detached(threading.get_ident, size=10) == threading.get_ident()
    with pytest.raises(np.linalg.LinAlgError):
        detached(lambda: np.linalg.cholesky([[-1.0]]))


def test_ctrl_c_does_not_wait_for_the_call():
    release, ended = threading.Event(), threading.Event()

    def call():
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
import signal, time
from covey._core.detached import detached

def call():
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


def test_trees_grown_in_rounds_are_the_same(monkeypatch):
    X = blobs(500, 4)
    expected = IsolationForest(n_estimators=7, random_state=0).fit(X).score_samples(X)
    monkeypatch.setattr(_iforest, "_LARGEST_BRIEF", 0)
    assert_identical([IsolationForest(n_estimators=7, random_state=0).fit(X).score_samples(X)], [expected])
