"""The stages of the eigen-solvers, against their definitions."""

import numpy as np
import pytest
from helpers import SEEDS
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from covey._linalg import eigen
from covey._linalg._krylov import Krylov


def with_spectrum(values, seed=0):
    axes = np.linalg.qr(np.random.default_rng(seed).normal(size=(len(values), len(values))))[0]
    return axes * values @ axes.T


def assert_greatest_pairs(matrix, values, vectors, expected, atol=1e-12):
    assert_allclose(values, expected, rtol=0, atol=atol)
    assert_allclose(vectors @ matrix, values[: len(vectors), None] * vectors, rtol=0, atol=atol)
    assert_allclose(vectors @ vectors.T, np.eye(len(vectors)), rtol=0, atol=1e-12)


@given(SEEDS, st.integers(70, 99) | st.integers(70, 40_000), st.integers(1, 9), st.integers(1, 6), st.integers(1, 70))
def test_krylov_basis_by_definition(seed, n, size, steps, distinct):
    diagonal = np.random.default_rng(seed).integers(0, distinct, n) / distinct  # few values soon exhaust the space
    space = Krylov(n, 1, size, known := np.eye(1, n))
    for _ in range(steps):
        space.extend(space.block * diagonal)
    basis = space.vectors(np.eye(space.used))
    rows = np.vstack([known, basis, space.block])
    assert_allclose(rows @ rows.T, np.eye(1 + (steps + 1) * size), rtol=0, atol=1e-12)
    lower = np.tril(space.projected[: space.used, : space.used])
    images = (lower + np.tril(lower, -1).T) @ basis
    images[-size:] += space.spill @ space.block
    assert_allclose(images * space.unit, basis * diagonal, rtol=0, atol=1e-12)


def test_products_that_are_not_finite():
    with pytest.raises(np.linalg.LinAlgError, match="NaN or infinity"):
        eigen.leading_eigenpairs(lambda block: block * np.nan, 300, 2, tol=1e-9, most_rows=600, size=4)


@given(SEEDS, st.integers(1, 40) | st.integers(1, 300), st.floats(0, 1), st.sampled_from([1, 1e-250, 1e250]))
def test_all_values_and_some_vectors(seed, n, share, unit):
    spectrum = np.sort(np.random.default_rng(seed).integers(-3, 9, n))[::-1]  # with many repeats
    matrix = with_spectrum(spectrum, seed)
    values, vectors = eigen.whole_spectrum(np.tril(matrix) * unit, lambda values: round(share * len(values)))
    assert vectors.shape == (round(share * n), n)
    assert_greatest_pairs(matrix, values / unit, vectors, spectrum)


def tridiagonal(diagonal, beside):
    return np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)


def two_linked_rows(n):
    return tridiagonal(np.linspace(0, 1, n), 0.3 * (np.arange(1, n) == n // 2))


AWKWARD_MATRICES = {
    "zeros": lambda n: np.zeros((n, n)),
    "ones": lambda n: np.ones((n, n)) / n,
    "diagonal": lambda n: np.diag(np.sin(np.arange(n))),
    "path": lambda n: tridiagonal(np.full(n, 2.0), np.full(n - 1, -1.0)),
    "close pairs": lambda n: tridiagonal(np.abs(np.arange(n) - n // 2), np.ones(n - 1)) / n,
    "glued copies": lambda n: tridiagonal(np.abs(np.arange(n) % 21 - 10.0), np.where(np.arange(1, n) % 21, 1, 1e-9)),
    "two roots": two_linked_rows,
    "one root": lambda n: (matrix := two_linked_rows(n)) - np.diag(matrix.diagonal()),
    "graded": lambda n: tridiagonal(np.geomspace(1, 1e-300, n), np.geomspace(0.1, 1e-300, n - 1)),
    "fading": lambda n: with_spectrum(0.8 ** np.arange(n)),
    "nearly equal": lambda n: with_spectrum(1 + 1e-14 * np.arange(n)),
    "even": lambda n: with_spectrum(np.linspace(5, -1, n)),
}


@pytest.mark.parametrize("n", [129, 290])
@pytest.mark.parametrize("kind", AWKWARD_MATRICES)
def test_awkward_spectra(kind, n):
    matrix = AWKWARD_MATRICES[kind](n)
    spectrum = np.linalg.eigvalsh(matrix)[::-1]
    for k in n, 7:
        assert_greatest_pairs(matrix, *eigen.dense_eigenpairs(matrix, k)[:2], spectrum[:k])


@pytest.mark.parametrize("k", [2, 150])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite(value, k):
    matrix = with_spectrum(np.arange(150.0))
    matrix[90, 7] = value
    with pytest.raises(np.linalg.LinAlgError, match="NaN or infinity"):
        eigen.dense_eigenpairs(matrix, k)


@pytest.mark.parametrize("k", [30, 650])
def test_vectors_do_not_depend_on_the_threads(k):
    matrix = with_spectrum(spectrum := np.linspace(1, 0, 650))
    with threadpool_limits(1):
        alone = eigen.dense_eigenpairs(matrix, k)
    assert_greatest_pairs(matrix, alone.values, alone.vectors, spectrum[:k])
    with threadpool_limits(3):
        assert_array_equal(eigen.dense_eigenpairs(matrix, k).vectors, alone.vectors)


def test_leading_pairs_beside_far_larger_negative_values():
    matrix = with_spectrum(spectrum := np.r_[3, 2, np.linspace(0.5, 0, 297), -1e6])
    found = eigen.leading_eigenpairs(lambda block: block @ matrix, 300, 2, tol=1e-14, most_rows=600, size=4)
    assert found.converged
    assert_greatest_pairs(matrix, found.values, found.vectors, spectrum[:2], atol=1e-8)
