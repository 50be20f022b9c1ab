"""The answer depends on neither the threads nor the instruction set, and the threads behave."""

import functools
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_equal_to_rounding, assert_identical, blobs, documents, if_thorough, in_new_process
from listed import (
    ESTIMATORS,
    EVERY_ESTIMATOR,
    MOST_ROWS,
    NAMES,
    SLOW_CALLS,
    answer,
    fitted_attributes,
    having,
    outputs,
    takes_sparse,
)
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from covey._core.threads import thread_limit
from covey._simd._dispatch import active, supported

DATA = {
    "narrow": blobs(9000, 3),
    "middling": blobs(5000, 13),
    "wide": blobs(2000, 270).astype(np.float32),
    "sparse": documents(3000, 500),
}
# Work with covariance matrices grows with the cube of the width.
CUBIC = ("MinCovDet", "EllipticEnvelope", "GaussianMixture")
DATA["somewhat wide"] = blobs(700, 35)
CASES = [(name, "somewhat wide" if name in CUBIC else "wide") for name in NAMES]
CASES += [(name, shape) for name in NAMES for shape in ("narrow", "middling")]
CASES += [(name, "sparse") for name in NAMES if takes_sparse(name)]
UNFUSED = ("KMeans", "MiniBatchKMeans", "DBSCAN", "HDBSCAN", "LocalOutlierFactor", "NearestNeighbors", "MeanShift")


@functools.cache
def usual_answer(name, shape):
    with threadpool_limits(1, user_api="openmp"):
        return answer(name, DATA[shape])


@pytest.mark.parametrize(("name", "shape"), CASES)
@pytest.mark.parametrize("threads", [7, if_thorough(2)])
def test_thread_count_changes_no_bit(name, shape, threads):
    with threadpool_limits(threads, user_api="openmp"):
        assert thread_limit() == threads
        found = answer(name, DATA[shape])
    assert_identical(found, usual_answer(name, shape))


def everything():
    """t-SNE's maps are chaotic, so its own tests compare its gradients."""
    return active(), {(name, shape): usual_answer(name, shape) for name, shape in CASES if name != "TSNE"}


@pytest.mark.parametrize("instruction_set", [name for name in supported() if name != active()])
def test_instruction_sets_agree(instruction_set):
    used, theirs = in_new_process(everything, COVEY_SIMD=instruction_set)
    assert used == instruction_set
    for (name, shape), ours in everything()[1].items():
        assert_equal_to_rounding(ours, theirs[name, shape], rtol=2e-6 if shape == "wide" else 1e-12)
        if name in ESTIMATORS and name.startswith(UNFUSED):
            # The fitted model, which comes first, is the same to the bit.
            count = len(fitted_attributes(clone(ESTIMATORS[name]).fit(DATA["narrow"][:200])))
            assert_identical(ours[:count], theirs[name, shape][:count])


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(AssertionError, match="COVEY_SIMD is 'mmx'"):
        in_new_process(active, COVEY_SIMD="mmx")


def threads_used(name, n_jobs):
    before = len(os.listdir("/proc/self/task"))
    X = DATA["middling"][: MOST_ROWS.get(name)]
    outputs(clone(ESTIMATORS[name]).set_params(n_jobs=n_jobs).fit(X), X + 0.1)
    return 1 + len(os.listdir("/proc/self/task")) - before


def threads_used_by_each():
    return [max(threads_used(name, n_jobs) for name in having("n_jobs")) for n_jobs in (1, 2, -2, 99)]


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads through /proc")
def test_n_jobs_caps_the_threads():
    """The pool keeps its threads, so each higher cap adds one."""
    assert in_new_process(threads_used_by_each, OMP_NUM_THREADS="4", OPENBLAS_NUM_THREADS="1") == [1, 2, 2, 2]


@pytest.mark.thorough
def test_omp_num_threads_sets_the_limit():
    assert in_new_process(thread_limit, OMP_NUM_THREADS="3,1") == 3


def threads_started():
    def count():
        return len(os.listdir("/proc/self/task"))

    before = count()
    for name in NAMES:
        answer(name, blobs(100, 4))
    after_small = count()
    answer(NAMES[0], DATA["middling"].repeat(20, axis=0))
    return after_small - before, count() - before


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads through /proc")
def test_only_large_inputs_start_threads_and_omp_num_threads_limits_them():
    assert in_new_process(threads_started, OMP_NUM_THREADS="3,1") == (0, 2)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("calls", [3, if_thorough(8)])
def test_calls_from_several_python_threads(name, calls):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(answer, [name] * calls, [DATA["middling"]] * calls))
    for each in answers:
        assert_identical(each, usual_answer(name, "middling"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_calls_after_fork():
    jobs = [(name, DATA["middling"]) for name in NAMES]
    with threadpool_limits(3, user_api="openmp"):
        expected = [answer(*job) for job in jobs]
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for found, before in zip(pool.starmap_async(answer, jobs).get(600), expected, strict=True):
                assert_identical(found, before)


def leave_a_call_running():
    X = np.random.default_rng(0).random((800_000, 64), np.float32)
    thread = threading.Thread(target=SLOW_CALLS["KMeans-narrow"], args=[X], daemon=True)
    thread.start()
    thread.join(1)
    return thread.is_alive()


def test_the_interpreter_closes_cleanly_over_a_running_call():
    assert in_new_process(leave_a_call_running, OMP_NUM_THREADS="2")


def interrupt_each():
    X = np.random.default_rng(0).random((800_000, 64), np.float32)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    stopped = []
    for name, call in SLOW_CALLS.items():
        # Both timers need the GIL. The second ends a call that ignores the first.
        timers = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]), threading.Timer(20, os._exit, [1])
        try:
            for timer in timers:
                timer.start()
            call(X)
        except KeyboardInterrupt:
            stopped.append(name)
        timers[1].cancel()
    return stopped, answer(NAMES[0], DATA["middling"])


def test_ctrl_c_stops_long_calls_and_the_pool_survives():
    stopped, afterwards = in_new_process(interrupt_each, OMP_NUM_THREADS="2")
    assert stopped == list(SLOW_CALLS)
    assert {type(estimator).__name__ for estimator in EVERY_ESTIMATOR.values()} <= set(stopped)
    assert_identical(afterwards, answer(NAMES[0], DATA["middling"]))
