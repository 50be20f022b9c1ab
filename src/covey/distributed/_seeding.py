"""Draws rows from blocks by weight, and seeds k-means by k-means|| (Bahmani and others, 2012)."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._spatial.centres import labels_and_squares, search_among
from covey.cluster._kmeans import as_clustered, unrounded_kmeans
from covey.distributed._blocks import Block, Blocks
from covey.distributed._tasks import leading

_ROUNDS, _OVERSAMPLING = 5, 2
_STARTS = 10  # of k-means on the candidates


class Drawn(NamedTuple):
    """The rows with the least of random keys that grow with 1 / chance: a draw that needs no total chance."""

    keys: Floats
    points: Floats
    weights: Floats


def block_stream(seed: int, block: Block) -> np.random.Generator:
    return np.random.default_rng([seed, block.number])


def next_seed(stream: RandomState) -> int:
    return int(stream.randint(2**31 - 1))


def draw_rows(
    blocks: Blocks, count: int, stream: RandomState, spherical: bool, far_from: Floats | None = None
) -> Drawn:
    """Draw at most `count` rows without replacement: by weight, times any squared distance from the rows `far_from`."""
    return blocks.reduce(_draw, partial(leading, count, 1), count, next_seed(stream), spherical, far_from)


def _draw(block: Block, count: int, seed: int, spherical: bool, far_from: Floats | None) -> Drawn:
    rows, weights = as_clustered(block.rows, block.weights, spherical)
    keys = block_stream(seed, block).standard_exponential(rows.n)
    with np.errstate(divide="ignore", over="ignore"):
        for chances in weights, None if far_from is None else labels_and_squares(rows, far_from)[1]:
            keys /= 1 if chances is None else chances
    ids = np.argpartition(keys, min(count, rows.n - 1))[:count]
    ids = ids[np.isfinite(keys[ids])]
    ids = ids[np.argsort(keys[ids])]
    return Drawn(keys[ids], rows.dense(ids), np.ones(len(ids)) if weights is None else weights[ids])


def parallel_seeds(blocks: Blocks, k: int, stream: RandomState, spherical: bool) -> Floats:
    """Draw far rows in a few passes, weigh each by the rows nearest to it, and cluster those on this machine."""
    candidates, rounds = draw_rows(blocks, 1, stream, spherical).points, 0
    while rounds < _ROUNDS or len(candidates) < k:
        drawn, rounds = draw_rows(blocks, _OVERSAMPLING * k, stream, spherical, candidates).points, rounds + 1
        known, candidates = len(candidates), np.unique(np.vstack([candidates, drawn]), axis=0)
        if len(candidates) == known:  # every distinct row is one
            break
    if len(candidates) <= k:
        return np.resize(candidates, (k, blocks.d))
    weights = blocks.reduce(_weights_near, np.add, candidates, spherical)
    runs = (unrounded_kmeans(Rows(candidates), weights, k, stream) for _ in range(_STARTS))
    return min(runs, key=lambda run: run.inertia).centres


def _weights_near(block: Block, candidates: Floats, spherical: bool) -> Floats:
    rows, weights = as_clustered(block.rows, block.weights, spherical)
    return np.bincount(search_among(rows, candidates).labels(), weights, len(candidates)).astype(np.float64)
