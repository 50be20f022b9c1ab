"""The order of elimination, against eliminating a dense pattern."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import SEEDS, blobs
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from covey._core import memory
from covey._linalg._ordering import elimination_order
from covey.manifold import LocallyLinearEmbedding


def entries_by_definition(pattern, order):
    pattern = (pattern | np.eye(len(pattern), dtype=bool))[np.ix_(order, order)]
    for i in range(len(pattern)):
        pattern[i:, i:] |= np.outer(pattern[i:, i], pattern[i, i:])
    return np.tril(pattern).sum()


@given(SEEDS, st.integers(1, 90), st.sampled_from([0, 0.01, 0.04, 0.2, 1]), st.sampled_from([1, 1, 3]))
def test_the_entries_are_counted_exactly(seed, n, share, copies):
    directed = (np.random.default_rng(seed).random((n, n)) < share).repeat(copies, 0).repeat(copies, 1)
    order, entries = elimination_order(sp.csr_array(directed | directed.T))
    assert sorted(order) == list(range(n * copies))
    assert entries == entries_by_definition(directed | directed.T, order)
    # Rounding can leave an entry without its mirror image.
    assert sorted(elimination_order(sp.csr_array(directed))[0]) == sorted(order)


def test_a_tree_gains_no_entries_and_a_lattice_few():
    parents = (np.random.default_rng(0).random(999) * np.arange(1, 1000)).astype(int)
    tree = sp.csr_array((np.ones(999), (np.arange(1, 1000), parents)), (1000, 1000))
    assert elimination_order(tree + tree.T)[1] == 1000 + 999
    line = sp.eye_array(100, k=1) + sp.eye_array(100, k=-1)
    assert elimination_order(sp.kronsum(line, line, "csr"))[1] < 100**3 / 4  # row by row gives 100**3


def test_the_search_is_given_up_where_the_factor_fills():
    line = sp.eye_array(50, k=1) + sp.eye_array(50, k=-1)
    lattice = sp.kronsum(line, line, "csr")
    assert elimination_order(lattice, 6 * lattice.nnz)[1] == elimination_order(lattice)[1]
    tangle = sp.csr_array(np.random.default_rng(0).random((2500, 2500)) < 0.004)
    assert elimination_order(tangle + tangle.T, 6 * 2 * tangle.nnz) is None


def test_a_full_factor_does_not_depend_on_the_threads():
    X, found = np.random.default_rng(0).random((900, 12)), []
    for threads in 1, 2:
        with threadpool_limits(threads):
            found.append(LocallyLinearEmbedding(n_neighbors=10).fit_transform(X))
    assert np.array_equal(*found)


def test_factors_that_cannot_fit_are_refused(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 100e6)
    with pytest.raises(MemoryError, match="Factorising the graph of 12,000 rows"):
        LocallyLinearEmbedding(n_neighbors=12).fit(blobs(12_000, 10, centres=1))
