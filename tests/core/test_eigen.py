"""The stages of the eigen-solvers, against their definitions."""

import numpy as np
import pytest
from helpers import SEEDS
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from covey._linalg import eigen
from covey._linalg._gram_schmidt import take_out


def with_spectrum(values, seed=0):
    axes = np.linalg.qr(np.random.default_rng(seed).normal(size=(len(values), len(values))))[0]
    return axes * values @ axes.T


def assert_greatest_pairs(matrix, values, vectors, expected, atol=1e-12):
    assert_allclose(values, expected, rtol=0, atol=atol)
    assert_allclose(vectors @ matrix, values[: len(vectors), None] * vectors, rtol=0, atol=atol)
    assert_allclose(vectors @ vectors.T, np.eye(len(vectors)), rtol=0, atol=1e-12)


@given(SEEDS, st.integers(32, 70) | st.integers(32, 40_000), st.integers(1, 9), st.integers(0, 30))
def test_taking_a_basis_out_of_a_block(seed, n, size, count):
    rng = np.random.default_rng(seed)
    block, basis = rng.normal(size=(size, n)), rng.normal(size=(count, n)) / np.sqrt(n)
    along = block @ basis.T
    rest = block - along @ basis
    assert_allclose(take_out(block, basis), along, rtol=0, atol=1e-12)
    assert_allclose(block, rest, rtol=0, atol=1e-12)


@given(SEEDS, st.integers(1, 40) | st.integers(1, 300), st.floats(0, 1), st.sampled_from([1, 1e-250, 1e250]))
def test_all_values_and_some_vectors(seed, n, share, unit):
    spectrum = np.sort(np.random.default_rng(seed).integers(-3, 9, n))[::-1]  # with many repeats
    matrix = with_spectrum(spectrum, seed)
    values, vectors = eigen.whole_spectrum(np.tril(matrix) * unit, lambda values: round(share * len(values)))
    assert vectors.shape == (round(share * n), n)
    assert_greatest_pairs(matrix, values / unit, vectors, spectrum)


@pytest.mark.parametrize("limit", ["_MOST_FOR_ONE_THREAD", "_MOST_FOR_SCIPY"])
def test_the_ways_for_large_matrices(monkeypatch, limit):
    monkeypatch.setattr(eigen, limit, 100)
    matrix = with_spectrum(spectrum := np.linspace(5, -1, 150))
    values, vectors = eigen.whole_spectrum(matrix, lambda values: int((values > 0).sum()))
    assert len(vectors) == 125
    assert_greatest_pairs(matrix, values, vectors, spectrum)


def test_vectors_do_not_depend_on_the_threads():
    matrix = with_spectrum(np.arange(300.0))
    with threadpool_limits(1):
        alone = eigen.whole_spectrum(matrix, len)[1]
    with threadpool_limits(3):
        assert_array_equal(eigen.whole_spectrum(matrix, len)[1], alone)


def test_leading_pairs_beside_far_larger_negative_values():
    matrix = with_spectrum(spectrum := np.r_[3, 2, np.linspace(0.5, 0, 297), -1e6])
    found = eigen.leading_eigenpairs(lambda block: block @ matrix, 300, 2, tol=1e-14, most_rows=600, size=4)
    assert found.converged
    assert_greatest_pairs(matrix, found.values, found.vectors, spectrum[:2], atol=1e-8)
