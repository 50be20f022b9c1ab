"""The sparse quadratic forms whose least eigenvectors are the locally linear embeddings."""

import numpy as np

from covey._core.arrays import Data, Floats, Indices, rows_at
from covey._core.detached import detached
from covey._core.threads import call_each, one_blas_thread
from covey._linalg.eigen import Eigenpairs

_VALUES_AT_ONCE = 1 << 15
_MODIFIED_RIDGE = 1e-3


def with_own_first(neighbours: Indices) -> Indices:
    return np.column_stack([np.arange(len(neighbours)), neighbours])


def standard_form(weights: Floats, neighbours: Indices) -> Data:
    """The squared errors of the weights (Roweis and Saul, 2000)."""
    errors = rows_at(np.column_stack([np.ones(len(weights)), -weights]), with_own_first(neighbours), len(weights))
    return detached(lambda: errors.T.tocsr() @ errors, errors.nnz)


def tangent_form(grams: Floats, neighbours: Indices, dimensions: int) -> Data:
    """The part of each patch that no affine map of its tangent space gives (Zhang and Zha, 2004)."""
    k = neighbours.shape[1]
    grams -= grams.mean(axis=1, keepdims=True)
    grams -= grams.mean(axis=2, keepdims=True)
    sizes = np.einsum("nii->n", grams)
    grams += np.where(sizes > 0, 2 * sizes / k, 1)[:, None, None]  # puts the constant first, however flat the patch
    spanned = _eigenpairs(grams).vectors[:, : dimensions + 1]
    return detached(lambda: _assembled(np.eye(k) - spanned.swapaxes(1, 2) @ spanned, neighbours), grams.size)


def modified_form(grams: Floats, neighbours: Indices, dimensions: int, rank: int) -> Data:
    """The squared errors of several sets of weights for each row (Zhang and Wang, 2006).

    The sets are a reflected basis of the patch's near null space, each mixed with the ridge weights. Their outer
    products sum to the same whatever the basis, so only its projector is needed. A patch has at most `rank` dimensions.
    """
    pairs, members = _eigenpairs(grams), with_own_first(neighbours)
    return detached(lambda: _assembled(_modified_blocks(pairs, dimensions, rank), members), grams.size)


def _modified_blocks(pairs: Eigenpairs, dimensions: int, rank: int) -> Floats:
    (values, vectors, _), k = pairs, pairs.values.shape[1]
    values = np.maximum(values, 0) * (np.arange(k) < rank)
    values[values[:, 0] == 0, 0] = 1  # all the neighbours are copies of the row
    ridged = np.einsum("nij,ni->nj", vectors, vectors.sum(axis=2) / (values + _MODIFIED_RIDGE * values.sum(1)[:, None]))
    ridged /= ridged.sum(axis=1, keepdims=True)
    counts = _null_dimensions(values[:, :rank], dimensions) + k - rank
    vectors = vectors * (np.arange(k) >= k - counts[:, None])[:, :, None]
    projectors = vectors.swapaxes(1, 2) @ vectors
    along = projectors.sum(axis=2)
    share = np.linalg.norm(along, axis=1, keepdims=True) / np.sqrt(np.maximum(counts, 1))[:, None]
    along, mixed = along / np.maximum(share, 1e-300), (1 - share) * ridged
    sums = along + counts[:, None] * mixed
    blocks = np.empty((len(values), k + 1, k + 1))
    blocks[:, 0, 0], blocks[:, 0, 1:], blocks[:, 1:, 0] = counts, -sums, -sums
    blocks[:, 1:, 1:] = projectors + sums[:, :, None] * mixed[:, None] + mixed[:, :, None] * along[:, None]
    return blocks


def _null_dimensions(values: Floats, dimensions: int) -> Indices:
    """How many of each patch's least eigenvalues weigh less, beside its others, than is usual off the tangent space."""
    tails = values[:, ::-1].cumsum(axis=1)[:, ::-1]
    ratios = tails[:, 1:] / values.cumsum(axis=1)[:, :-1]
    usual = np.median(ratios[:, dimensions - 1]) if dimensions < values.shape[1] else 0
    return (ratios < usual).sum(axis=1)


def _eigenpairs(grams: Floats) -> Eigenpairs:
    values, vectors, size = np.empty(grams.shape[:2]), np.empty_like(grams), 1 + _VALUES_AT_ONCE // grams[0].size

    def solve(first: int) -> None:
        found = np.linalg.eigh(grams[first : first + size])
        values[first : first + size] = found[0][:, ::-1]
        vectors[first : first + size] = found[1].swapaxes(1, 2)[:, ::-1]

    with one_blas_thread:
        call_each(solve, range(0, len(grams), size))
    return Eigenpairs(values, vectors)


def _assembled(blocks: Floats, members: Indices) -> Data:
    """Add each block at its members' rows and columns."""
    n, k = members.shape
    block_rows = rows_at(blocks.reshape(n * k, k), members.astype(np.int32).repeat(k, axis=0), n)
    return rows_at(np.ones((n * k, 1)), members, n).T.tocsr() @ block_rows
