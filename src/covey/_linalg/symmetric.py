"""Large symmetric matrices of similarities, and their leading eigenpairs once they are centred."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._core.memory import memory_limit, require_memory
from covey._linalg._strips import STRIP, StripProduct
from covey._linalg.centred import double_centred
from covey._linalg.eigen import Eigenpairs, dense_eigenpairs, is_small, leading_eigenpairs

Filler = Callable[[int, Floats], None]  # given its first column, writes a strip from the diagonal down

_RESIDUAL = 1e-11
_BLOCK = 256  # rows


def mirrored_blocks(matrix: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Yield views of the blocks of the lower triangle, each with its mirror image."""
    for first in range(0, len(matrix), _BLOCK):
        for start in range(0, first + 1, _BLOCK):
            yield matrix[first:, start:][:_BLOCK, :_BLOCK], matrix[start:, first:][:_BLOCK, :_BLOCK].T


class Symmetric:
    """A matrix that is read by strips of its lower triangle. If `distances`, it is minus half their squares."""

    def __init__(self, n: int, distances: bool = False) -> None:
        self.n, self.distances = n, distances

    def _strips(self) -> Iterator[Floats]:
        raise NotImplementedError

    def whole(self) -> Floats:
        """Return a float64 copy."""
        matrix = np.empty((self.n, self.n))
        for strip in self._strips():
            first = self.n - len(strip)
            matrix[first : first + STRIP, first:] = strip.T
            matrix[first:, first : first + STRIP] = strip
        if self.distances:
            matrix *= -0.5 * matrix
        return self._checked(matrix)

    def _checked(self, values: Floats) -> Floats:
        if not Rows(values).largest < 1e300 / self.n:
            raise ValueError("The kernel or the distances give NaN, infinity, or values too large for float64.")
        return values

    def times(self, right: Floats) -> Floats:
        product = StripProduct(right, self.distances)
        for strip in self._strips():
            product.add(Rows(strip, False))
        return self._checked(product.result() * (-0.5 if self.distances else 1))

    def centred_times(self, right: Floats) -> Floats:
        product = self.times(right - right.mean(axis=0))
        return product - product.mean(axis=0)

    @cached_property
    def means(self) -> Floats:
        """Those of the columns."""
        return self.times(np.full((self.n, 1), 1 / self.n))[:, 0].copy()

    def centred_squares(self) -> float:
        """Return the sum of the squares of the centred matrix."""
        total, shifts = 0.0, self.means - self.means.mean() / 2
        for strip in self._strips():
            first, side = self.n - len(strip), strip.shape[1]
            for row in range(0, len(strip), 40):  # which divides a strip's width
                part = strip[row : row + 40].astype(np.float64)
                part = -0.5 * part * part if self.distances else part
                part -= shifts[first + row :][: len(part), None] + shifts[first : first + side]
                total += (1 if row < side else 2) * np.einsum("ij,ij", part, part)
        return total

    @property
    def noise(self) -> float:
        """About how far rounding moves an eigenvalue of the centred matrix."""
        return 2.0**-50 * float(np.abs(self.means).sum())

    @staticmethod
    def require_room(n: int, k: int) -> None:
        size = 32 * n * n if is_small(n, k) else 160 * n * (k + 8)
        require_memory(size, f"Finding {k:,} eigenvectors for {n:,} rows", "Ask for fewer n_components.")

    def centred_eigenpairs(self, k: int) -> Eigenpairs:
        """Return the `k` greatest eigenpairs of the matrix less the means of its rows and columns."""
        self.require_room(n := self.n, k)
        if not is_small(n, k):
            size = 4 if k <= 3 else 8 if k <= 40 else 12  # reading the matrix takes as long as six rows
            found = leading_eigenpairs(
                lambda block: self.centred_times(block.T).T, n, k, tol=_RESIDUAL, most_rows=max(400, n), size=size
            )
            if found.converged:
                return found
        self.require_room(n, n)
        return dense_eigenpairs(double_centred(self.whole()), k)


class Stored(Symmetric):
    """A square array, read where it lies."""

    def __init__(self, matrix: Floats, distances: bool = False) -> None:
        super().__init__(len(matrix), distances)
        self._matrix = matrix.T if abs(matrix.strides[0]) < abs(matrix.strides[1]) else matrix

    def _strips(self) -> Iterator[Floats]:
        return (self._matrix[first:, first : first + STRIP] for first in range(0, self.n, STRIP))


class Computed(Symmetric):
    """Keeps the strips that fit in a `share` of the memory, and computes the others again for each product."""

    def __init__(self, n: int, fill: Filler, share: float = 1 / 3) -> None:
        super().__init__(n)
        self._fill, self._kept = fill, []
        shapes = [(n - first, min(STRIP, n - first)) for first in range(0, n, STRIP)]
        ends = np.cumsum([height * width for height, width in shapes])
        count = int((8 * ends <= memory_limit() * share).sum()) if n > 2 * STRIP else len(shapes)
        store = np.empty(ends[count - 1] if count else 0)  # one block gets large pages
        for part, shape in zip(np.split(store, ends[:count]), shapes[:count], strict=False):
            self._kept.append(part.reshape(shape))
            fill(n - shape[0], self._kept[-1])
        self._others = shapes[count:]

    def _strips(self) -> Iterator[Floats]:
        yield from self._kept
        room = np.empty(self._others[0] if self._others else 0).ravel()
        for height, width in self._others:
            self._fill(self.n - height, strip := room[: height * width].reshape(height, width))
            yield strip
