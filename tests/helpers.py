"""Data, brute-force references and comparisons that the tests share."""

import os
import pickle
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist


def blobs(n, d, centres=8, spread=3.0, seed=0):
    rng = np.random.default_rng(seed)
    return spread * rng.normal(size=(centres, d))[rng.integers(centres, size=n)] + rng.normal(size=(n, d))


def documents(n, d, words=12, seed=0):
    """Sparse rows of unit length, most pairs of which share no column."""
    rng = np.random.default_rng(seed)
    columns = (rng.pareto(0.5, n * words) * d / 50).astype(np.int64) % d
    places = np.arange(n, dtype=np.int32).repeat(words), columns.astype(np.int32)
    X = sp.csr_array((rng.random(n * words) + 0.1, places), shape=(n, d))
    X.data /= np.sqrt(X.multiply(X).sum(axis=1)).repeat(np.diff(X.indptr))
    return X


def awkward_rows(kind, n, d, seed):
    """Rows of one of the kinds that trip up neighbour searches."""
    rng, X = np.random.default_rng(seed), blobs(n, d, seed=seed)
    return {
        "plain": lambda: X,
        "single": lambda: X.astype(np.float32),
        "grid": lambda: rng.integers(0, 2 + 30 // d**2, (n, d)).astype(float),
        "decimal": lambda: np.round(X, 1),
        "repeated": lambda: X[(rng.random(n) ** 4 * n / 3).astype(int)],
        "far": lambda: np.round(X * 64) / 64 + 1.7e9,
        "far apart": lambda: np.round(X * 64) / 64 + 1e9 * rng.integers(0, 3, (n, 1)),
        "heavy tails": lambda: X / rng.normal(size=(n, 1)) ** 3,
        "tiny": lambda: X * 2.0**-200,
        "huge": lambda: X * 2.0**300,
    }[kind]()


AWKWARD = ["plain", "single", "grid", "decimal", "repeated", "far", "far apart", "heavy tails", "tiny", "huge"]
SEEDS = st.integers(0, 2**31)
awkward_data = st.builds(
    awkward_rows, st.sampled_from(AWKWARD), st.integers(12, 500), st.sampled_from([1, 2, 3, 4, 7, 12, 32]), SEEDS
)


def distances_in_order(X, Y, metric="euclidean"):
    """All the distances, summed column by column, so that ties are exactly those of the definition."""
    X, Y = dense(X), dense(Y)
    total = np.zeros((len(X), len(Y)))
    columns, combine = Y.T.copy(), np.maximum if metric == "chebyshev" else np.add
    for first in range(0, len(X), 16):  # which stay in the cache
        part = total[first : first + 16]
        for ours, theirs in zip(X[first : first + 16].T, columns, strict=True):
            gaps = ours[:, None] - theirs
            combine(part, gaps * gaps if metric == "euclidean" else np.abs(gaps), out=part)
    return np.sqrt(total) if metric == "euclidean" else total


def nearest_by_definition(distances, k, skip_own=False):
    order = np.argsort(distances, axis=1, kind="stable")
    if skip_own:
        order = order[order != np.arange(len(order))[:, None]].reshape(len(order), -1)
    return np.take_along_axis(distances, order[:, :k], axis=1), order[:, :k]


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)


def squared_distances(X, centres):
    return cdist(dense(X), dense(centres), "sqeuclidean")


def assert_nearest(X, centres, labels):
    squares = squared_distances(X, centres)
    assert_allclose(squares[np.arange(len(squares)), labels], squares.min(axis=1), rtol=1e-12)


def lloyd_by_definition(X, centres, steps, weights=None):
    """The centres after `steps` of Lloyd's algorithm, none of which may empty a cluster."""
    X, centres = dense(X), dense(centres).copy()
    weights = np.ones(len(X)) if weights is None else weights
    for _ in range(steps):
        labels = squared_distances(X, centres).argmin(axis=1)
        for j in range(len(centres)):
            rows = X[labels == j]
            centres[j] = rows[0] + np.average(rows - rows[0], axis=0, weights=weights[labels == j])
    return centres


def silhouettes_by_definition(distances, labels):
    members = np.equal.outer(labels, np.unique(labels))
    others = np.where(np.eye(len(labels), dtype=bool), 0, distances)
    sums, sizes = others @ members, members.sum(axis=0)
    mates = members @ sizes - 1
    a, b = sums[members] / np.maximum(mates, 1), np.where(members, np.inf, sums / sizes).min(axis=1)
    return np.divide(b - a, np.maximum(a, b), out=np.zeros(len(labels)), where=(mates > 0) & (a != b))


def assert_identical(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        assert_array_equal(a, b, strict=True)


def assert_equal_to_rounding(ours, theirs, rtol):
    """Integers must be equal, and floats within `rtol` of the largest of their array."""
    for a, b in zip(ours, theirs, strict=True):
        if np.asarray(b).dtype.kind == "f":
            assert_allclose(a, b, rtol=0, atol=rtol * np.abs(b).max(initial=0))
        else:
            assert_array_equal(a, b)


def peak_bytes(call):
    """The most that `call` allocates at once. The kernels take their memory from NumPy, so it counts."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def if_thorough(*values):
    """Parameters that are tested only with --thorough."""
    return pytest.param(*values, marks=pytest.mark.thorough)


def in_new_process(function, *args, **environment):
    """Return `function(*args)` from a fresh interpreter with these environment variables."""
    code = "import pickle, sys; f, args = pickle.load(sys.stdin.buffer); pickle.dump(f(*args), open(sys.argv[1], 'wb'))"
    folders = [Path(__file__).parent, Path(sys.modules[function.__module__].__file__).parent]
    env = os.environ | environment | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    with tempfile.TemporaryDirectory() as folder:
        result, job = Path(folder, "result"), pickle.dumps((function, args))
        done = subprocess.run(
            [sys.executable, "-c", code, result], input=job, env=env, capture_output=True, timeout=900
        )
        assert done.returncode == 0, done.stderr.decode()
        return pickle.loads(result.read_bytes())
