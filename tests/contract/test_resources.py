"""Fits give back their memory, and a want of memory is an exception."""

import ctypes
import gc
import platform
import sys

import numpy as np
import psutil
import pytest
from helpers import assert_identical, blobs, in_new_process
from listed import EVERY_ESTIMATOR, MOST_ROWS, WRAPPERS, few_labels, outputs
from sklearn.base import clone

from covey.cluster import KMeans

pytestmark = [
    pytest.mark.native,
    pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="reads and limits glibc's heap"),
]


def answer(estimator, X):
    return outputs(clone(estimator).fit(X, few_labels(X)), X)


class Heap(ctypes.Structure):
    """glibc's `mallinfo`."""

    _fields_ = [(name, ctypes.c_int) for name in ("_0", "_1", "_2", "_3", "mapped", "_5", "_6", "used", "_8", "_9")]


def memory_in_use():
    """Python's objects, and the bytes that anything else has from `malloc`."""
    sys._clear_type_cache()
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = Heap
    heap = mallinfo()
    return sys.getallocatedblocks(), heap.mapped + heap.used


def growth_for_each_fit(estimator, fits):
    X = blobs(100, 3)
    answer(estimator, X)
    gc.freeze()  # or each collection takes longer than the fits
    readings = np.empty((5, 2))
    for quarter in range(5):
        for _ in range(fits // 4 if quarter else 0):
            answer(estimator, X)
        readings[quarter] = memory_in_use()
    # Caches fill, and tables double, in some quarters. A leak shows in all.
    return np.diff(readings, axis=0).min(axis=0) / (fits // 4)


class Leaker(KMeans):
    """Shows that the test can fail."""

    def fit(self, X, y):
        ctypes.CDLL(None).malloc(8)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([]))
        return super().fit(X)


def leaks(fits):
    """Which estimators lose an object, and which a block of the least size, at each fit."""
    models = EVERY_ESTIMATOR | {"Leaker": Leaker(2)}
    found = {name: (growth_for_each_fit(model, fits) >= [0.9, 16]).tolist() for name, model in models.items()}
    return {name: kinds for name, kinds in found.items() if any(kinds)}


def test_fits_leak_nothing(thorough):
    # With these, glibc counts a block as free as soon as it is freed.
    tuned = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
    assert in_new_process(leaks, 1000 if thorough else 32, GLIBC_TUNABLES=tuned) == {"Leaker": [True, True]}


def with_room(n_bytes, call, *args):
    """Return the call's result, or None if it ran out of memory."""
    import resource  # Windows has none

    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + n_bytes, limits[1]))
    try:
        return call(*args)
    except MemoryError:
        return None
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def failures_before_success(name, step):
    columns = 400 if name == "MeanShift" else 16  # with fewer, all that it needs fits in the heap's holes
    X = blobs(600, columns) if name in MOST_ROWS or name in WRAPPERS else blobs(20_000, 7)
    expected, failures = answer(EVERY_ESTIMATOR[name], X), 0
    while (result := with_room(int(16384 * step**failures), answer, EVERY_ESTIMATOR[name], X)) is None:
        failures += 1
    assert_identical(result, expected)
    return failures


def starve_each(step):
    # NumPy 2.4 crashes if it cannot get a buffer of 64 KB to cast indices in, so the heap keeps holes of that size.
    blocks = [bytearray(66_000) for _ in range(1000)]
    del blocks[::2]
    return {name: failures_before_success(name, step) for name in EVERY_ESTIMATOR}


def test_a_failed_allocation_is_a_memory_error(thorough):
    """The room grows until the fit succeeds, so one allocation after another is the first to fail."""
    tuned = "glibc.malloc.mmap_threshold=67000:glibc.malloc.top_pad=0:glibc.malloc.arena_max=1"
    failures = in_new_process(starve_each, 1.03 if thorough else 1.5, GLIBC_TUNABLES=tuned, OMP_NUM_THREADS="2")
    assert all(failures.values()), failures
