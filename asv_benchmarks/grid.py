"""Times each variant of each call against scikit-learn over a grid of inputs, and lists the weakest ratios.

It is for finding gaps, so scikit-learn is stopped once it has taken five times as long. It needs `fork`.
COVEY_SIMD, OMP_NUM_THREADS and OPENBLAS_NUM_THREADS choose the instruction set and the threads.
"""

import argparse
import importlib
import multiprocessing
import re
import time
import warnings
import zlib
from functools import partial

import numpy as np
from grid_cases import CASES, SHAPES
from grid_data import KINDS, make_rows
from grid_options import OPTIONS
from threadpoolctl import threadpool_limits

ENOUGH = 5  # times as fast
LONGEST = 8  # seconds of covey's
MOST_FITTED = 2000  # rows, for the calls that follow a fit


def call_of(library, case, method, X):
    package, name = case.path.rsplit(".", 1)
    thing = getattr(importlib.import_module(f"{library}.{package}"), name)
    X = case.given(X) if case.given else X
    if method == "fit":
        return case.first_call(thing, X)
    model = case.first_call(thing, X[:MOST_FITTED])()
    method, _, one = method.partition(":")
    return partial(getattr(model, method), X[:1] if one else X)


def report_times(pipe, settle, *how):
    try:
        call, spent = call_of(*how), 0.0
        if settle:  # after a fork, BLAS starts its threads anew, and they spin for a while
            threadpool_limits(None).restore_original_limits()
            time.sleep(0.2)
        pipe.send("ready")
        for repeat in range(25):
            start = time.perf_counter()
            call()
            pipe.send(took := time.perf_counter() - start)
            spent += took
            if spent > (0.03 if repeat > 1 else 0.4):
                break
    except Exception as error:
        pipe.send(error)


def best_time(limit, *how):
    """Return the least of a few times, infinity if none was within the limit, or the error."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=report_times, args=(theirs, *how))
    child.start()
    theirs.close()
    best, wait = np.inf, LONGEST
    try:
        while ours.poll(wait):
            if isinstance(message := ours.recv(), Exception):
                return message
            best, wait = best if message == "ready" else min(best, message), limit
    except EOFError:
        pass
    finally:
        child.kill()
        child.join()
    return best


def compare(case, method, X, settle=False):
    ours = best_time(LONGEST, settle, "covey", case, method, X)
    limit = LONGEST if isinstance(ours, Exception) else min(0.05 + ENOUGH * ours, 2 * LONGEST)
    theirs = best_time(limit, settle, "sklearn", case, method, X)
    if not settle and isinstance(ours, float) and isinstance(theirs, float) and theirs < 2 * ours < 1:
        return compare(case, method, X, settle=True)
    return ours, theirs


def cells(pattern, seed, kind):
    for n, d, sparse in SHAPES:
        inputs = {}
        for case in (case for case in CASES + OPTIONS if case.suits(n, d, sparse)):
            form = "sparse" if sparse else ("float32", "float64")[(zlib.crc32(f"{case}{n}{d}".encode()) + seed) % 2]
            for method in case.methods_at(n):
                if re.search(pattern, label := f"{case} {method} {n}x{d} {form}"):
                    if form not in inputs:
                        inputs[form] = make_rows(n, d, form, seed + n + d, kind)
                    yield label, case, method, inputs[form]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the lines to run")
    parser.add_argument("--seed", type=int, default=0, help="changes the data; the next one swaps the float types")
    parser.add_argument("--data", choices=KINDS, default="clusters", help="the kind of rows")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for library, package in (
        (x, case.path.rsplit(".", 1)[0]) for x in ("covey", "sklearn") for case in CASES + OPTIONS
    ):
        importlib.import_module(f"{library}.{package}")
    for label, *cell in cells(arguments.pattern, arguments.seed, arguments.data):
        ours, theirs = compare(*cell)
        if isinstance(ours, Exception) or isinstance(theirs, Exception):
            print(f"{label:90} covey: {ours!r:.60}; scikit-learn: {theirs!r:.60}", flush=True)
            continue
        weak = not theirs >= ours * (2 if cell[1] == "fit" and theirs > 0.1 else 1) or ours == np.inf
        ratio = f"{theirs / ours:6.1f}x" if theirs < np.inf else "stopped"
        print(f"{label:90}{1e3 * ours:10.2f}{1e3 * theirs:10.2f} ms {ratio}{'  WEAK' * weak}", flush=True)


if __name__ == "__main__":
    main()
