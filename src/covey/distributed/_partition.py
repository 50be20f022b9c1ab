"""The rows' side of Lloyd's algorithm, a block at a time.

A task is given the last centres too, so it can always work out its labels anew. A process keeps a block's labels and
bounds between steps only to save time: losing them, as when a worker dies, changes no label.
"""

import uuid
from functools import partial
from typing import NamedTuple

import numpy as np

from covey._core.arrays import Floats
from covey._linalg._moments import column_means
from covey.cluster._kmeans import as_clustered
from covey.cluster._partition import FarRows, LocalPartition
from covey.cluster._sums import squared_shifts
from covey.distributed._blocks import Block, Blocks
from covey.distributed._tasks import current_client, leading


class Labelling(NamedTuple):
    """All that decides the labels after some steps."""

    run: str
    number: int  # of the step, from 1
    centres: Floats
    spherical: bool
    n: int  # the rows of all the blocks
    origin: Floats | None  # for the first step's ties, once any have been met
    keep: bool


class Means(NamedTuple):
    moved: int
    weights: Floats
    means: Floats

    def __or__(self, other: "Means") -> "Means":
        weights = self.weights + other.weights
        shares = np.divide(other.weights, weights, out=np.zeros_like(weights), where=weights > 0)[:, None]
        means = np.where(self.weights[:, None] > 0, self.means + (other.means - self.means) * shares, other.means)
        return Means(self.moved + other.moved, weights, means)


class _Tied(Exception):
    """The first step has ties, and breaking them takes a pass that most data does not need."""


_kept: dict[tuple[str, int], tuple[int, LocalPartition]] = {}  # by run and block: a step's number, and its labels


class SpreadPartition:
    labels = None  # they stay where they are

    def __init__(self, blocks: Blocks, spherical: bool) -> None:
        self.blocks, self.n, self.spherical, self._run = blocks, blocks.n, spherical, uuid.uuid4().hex
        self._now: Labelling | None = None
        self._origin: Floats | None = None

    def relabel(self, centres: Floats, shifts: Floats | None) -> int:
        before, number = self._now, self._now.number + 1 if self._now else 1
        self._now = Labelling(self._run, number, centres.copy(), self.spherical, self.n, self._origin, self.blocks.held)
        self.found = self.blocks.reduce(_step, _merge, before, self._now)
        if self.found is None:
            self._now = self._now._replace(origin=self.origin())
            self.found = self.blocks.reduce(_step, _merge, before, self._now)
        return self.found.moved

    def means(self, out: Floats) -> Floats:
        out[:] = self.found.means
        return self.found.weights.copy()

    def inertia(self) -> float:
        return float(self.blocks.reduce(_inertia, np.add, self._now))

    def farthest(self, count: int) -> FarRows:
        return self.blocks.reduce(_farthest, partial(leading, count, -1), self._now, count)

    def origin(self) -> Floats:
        if self._origin is None:
            self._origin = self.blocks.reduce(_column_sums, np.add, self.spherical) / self.n
        return self._origin

    def release(self) -> None:
        """Free what the processes have kept."""
        _forget(self._run)
        if self.blocks.held and (client := current_client()):
            client.run(_forget, self._run, on_error="ignore")


def _forget(run: str) -> None:
    for key in list(_kept):
        if key[0] == run:
            _kept.pop(key, None)


def _labelled(block: Block, step: Labelling) -> LocalPartition:
    """Take the block's labels out of those kept, or else find them."""
    number, partition = _kept.pop((step.run, block.number), (0, None))
    if partition and number == step.number:
        return partition

    def origin() -> Floats:
        if step.origin is None:
            raise _Tied
        return step.origin

    partition = LocalPartition(*as_clustered(block.rows, block.weights, step.spherical), len(step.centres))
    if step.number == 1:
        partition.label_first(step.centres, origin, block.first, step.n)
    else:
        partition.assignment.update(step.centres)
    partition.sums.follow()
    return partition


def _keep(block: Block, step: Labelling, partition: LocalPartition) -> LocalPartition:
    if step.keep:
        _kept[step.run, block.number] = step.number, partition
    return partition


def _step(block: Block, before: Labelling | None, now: Labelling) -> Means | None:
    try:
        partition = _labelled(block, before or now)
    except _Tied:
        return None
    moved, means = partition.n, np.empty_like(now.centres)
    if before:
        moved = partition.relabel(now.centres, squared_shifts(before.centres, now.centres)[0])
        partition.sums.follow()
    partition.sums.means(means)
    return Means(moved, _keep(block, now, partition).sums.weights.copy(), means)


def _merge(one: Means | None, other: Means | None) -> Means | None:
    return one and other and one | other


def _inertia(block: Block, step: Labelling) -> float:
    inertia = (partition := _labelled(block, step)).inertia()
    _keep(block, step, partition)
    return inertia


def _farthest(block: Block, step: Labelling, count: int) -> FarRows:
    rows = (partition := _labelled(block, step)).farthest(count)
    _keep(block, step, partition)
    return leading(count, -1, rows)


def _column_sums(block: Block, spherical: bool) -> Floats:
    rows = as_clustered(block.rows, None, spherical)[0]
    return column_means(rows) * rows.n if spherical else block.matrix.sum(axis=0, dtype=np.float64)
