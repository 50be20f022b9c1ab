"""Runs kernels on the thread pool, without the GIL and open to Ctrl-C."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident

import os
import threading


cdef extern from "covey/_core/pool.h" nogil:
    int covey_thread_limit()
    void set_limit "covey::set_thread_limit"(int threads)
    int set_cap "covey::set_thread_cap"(int threads)
    int allowed "covey::threads_allowed"()
    bint run_tasks "covey::run_tasks"(Task, void*, Index, int, int (*interrupted)() noexcept nogil)


cdef double WORK_PER_THREAD = 40_000  # about 15 microseconds
cdef unsigned long main_thread = threading.main_thread().ident


def note_fork():
    global main_thread
    main_thread = PyThread_get_thread_ident()


if os.name == "posix":
    os.register_at_fork(after_in_child=note_fork)


def thread_limit():
    """Return the most threads that one call may use."""
    return covey_thread_limit()


def threads_allowed():
    """Return the limit, as this thread's `JobLimit` lowers it."""
    return allowed()


def set_thread_limit(int threads):
    set_limit(threads)


cdef class JobLimit:
    """A context in which this thread's calls keep to an estimator's `n_jobs`. It never lifts an outer limit."""

    cdef int cap

    def __init__(self, n_jobs):
        if n_jobs is not None:
            self.cap = min(n_jobs, covey_thread_limit()) if n_jobs > 0 else max(covey_thread_limit() + 1 + n_jobs, 1)

    def __enter__(self):
        cdef int outer = set_cap(self.cap)
        if outer and not 0 < self.cap < outer:
            set_cap(outer)
        self.cap = outer

    def __exit__(self, *error):
        self.cap = set_cap(self.cap)


cdef int threads_for(double work) noexcept nogil:
    """How many threads a job of about `work` processor cycles is worth."""
    return <int>max(1.0, min(work / WORK_PER_THREAD, <double>allowed()))


cdef int interrupted() noexcept nogil:
    with gil:
        # Not the declared form, which would report the exception here and not leave it set.
        return (<int (*)() noexcept>PyErr_CheckSignals)()


cdef int never() noexcept nogil:
    return 0


cdef int parallel(Task task, void* job, Index count, int threads) except -1:
    """Call `task(job, index, worker)` for each index below `count`, with `worker < threads`.

    A task should take well under a second, and its result must not depend on `worker`.
    """
    # Only the main thread gets signals. Another must not ask for the GIL in mid-job: if the
    # interpreter is closing, that ends the thread while the pool still works for it.
    cdef bint finished, main = <unsigned long>PyThread_get_thread_ident() == main_thread
    with nogil:
        finished = run_tasks(task, job, count, threads, interrupted if main else never)
    return PyErr_CheckSignals() if finished else -1  # for loops of jobs too short to be polled


cdef void parallel_step(Task task, void* job, Index count, int threads) noexcept nogil:
    """Like `parallel`, for one brief step of a loop that runs without the GIL and looks for Ctrl-C itself."""
    cdef Index index
    if min(count, threads) > 1:
        run_tasks(task, job, count, threads, never)
        return
    for index in range(count):  # even a look at the clock would count
        task(job, index, 0)
