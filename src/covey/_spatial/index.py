"""Rows that can be searched under a metric. It picks the search, and builds it when that pays."""

import math
from functools import cache, cached_property, partial

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices, Labels, is_same_array
from covey._core.memory import memory_limit, require_memory
from covey._core.validation import check_rows, check_squares
from covey._spatial._copies import Copies, find_copies
from covey._spatial._gauge import SUMS
from covey._spatial._nearest import nearest_rows
from covey._spatial._search import Search
from covey._spatial._sparse_tiles import SparseTiles
from covey._spatial._table_search import TableSearch
from covey._spatial._tile_search import TileSearch
from covey._spatial._tiles import Tiles
from covey._spatial._tree_search import TreeSearch
from covey._spatial._within import count_within, rows_within
from covey._spatial.axes import best_projection
from covey._spatial.flags import packed, reads_as_flags
from covey._spatial.metrics import NARROW, Metric, Params, Space, flag_space, space_for, without_gaps
from covey._spatial.proxies import canberra_search, pivot_search
from covey._spatial.tiles import callable_matrix, callable_tiles, is_ratio, ratio_tiles, sizes_of, tiles_between

WIDEST_FOR_BALLS = 15  # columns, up to which scikit-learn builds a tree by default

_FEWEST_FOR_PIVOTS = 100  # rows
_WIDEST_TREE = 1 << 16  # columns; beyond it a float32 sum says too little
_COST_OF_A_TREE = 60  # in cycles for each value of the rows
_WIDEST_FOR_LONG_LISTS = 48  # columns; beyond it a second meeting always costs more
_FEWEST_FOR_TILES = 5  # queries
_FEWEST_FOR_BLOCKS = 200  # sparse queries; fewer use all the points' columns, which are kept between calls

_BY_SQUARES = ("euclidean", "cosine", "haversine")


class NeighbourIndex:
    """The rows of `matrix`, under a function or a metric in its `simplest_form`, `with_estimates`.

    Those three are all that it needs to be saved. Under "precomputed", the points are the matrix's columns.
    A matrix that is read as flags may keep its own type, and becomes `rows` only for a caller that asks.
    """

    def __init__(self, matrix: Data, metric: Metric, params: Params, rows: Rows | None = None) -> None:
        self.matrix, self.metric, self.params = matrix, metric, params
        self.n, self.d = matrix.shape
        self.may_prune = False  # whether to take a function for a metric, if it passes for one
        self._spent = 0.0  # on searches without the tree
        self._tree: Search | None = None
        if rows is not None:
            self.rows = rows

    @cached_property
    def rows(self) -> Rows:
        return self.checked(self.matrix)

    def checked(self, matrix: Data) -> Rows:
        """Return the rows of a matrix that is like this index's own."""
        gaps, given = self.metric == "nan_euclidean", self.metric == "precomputed"
        return check_rows(
            matrix, allow_nan=gaps, allow_infinity=given, keep_numbers=callable(self.metric), any_order=given
        )

    @cached_property
    def space(self) -> Space:
        assert isinstance(self.metric, str)
        if space := flag_space(self.matrix, self.metric, self.params):
            return space
        if math.isnan(self.rows.largest):
            return space_for(self.rows, self.metric, self.params)
        return space_for(self.rows, *without_gaps(self.metric, self.params))

    @cached_property
    def points(self) -> Rows:
        if not self._is_named:
            return self.rows
        return Rows(packed(self.matrix)) if self.space.metric == "flags" else self.space.embed(self.rows)

    @property
    def _is_named(self) -> bool:
        return isinstance(self.metric, str) and self.metric != "precomputed"

    def check_range(self, rows: Rows, fitted: bool) -> None:
        """Refuse values whose distances would leave float64's range."""
        if not self._is_named or self.metric == "hamming":  # any values suit it, and `space` would read them all
            return
        if self.space.metric in ("cosine", "manhattan", "chebyshev", "flags"):
            return
        check_squares(rows, floor=fitted)
        self.space.check_powers(rows, floor=fitted)

    def subset(self, ids: Indices) -> "NeighbourIndex":
        matrix = self.matrix[ids][:, ids] if self.metric == "precomputed" else self.matrix[ids]
        return NeighbourIndex(matrix, self.metric, self.params)

    def first_copies(self) -> Labels | None:
        """Return the first row that is equal to each, or None if no row repeats."""
        return (self.search().copies if self._is_named else find_copies(self.rows)).firsts

    def weighted_sums(self, ids: Indices, weights: Floats) -> Floats:
        """Return, for each of the rows `ids`, the weighted sum of its distances to them all."""
        if callable(self.metric):
            return callable_matrix(self.matrix, ids, self.metric, self.params) @ weights
        part = self.points.subset(ids)
        return tiles_between(part, part, self.space.metric, self.space.params, min(part.n, 512)).weighted_sums(weights)

    def nearest(
        self, queries: Rows | None, k: int, *, skip_own: bool = False, radius: float = math.inf
    ) -> tuple[Floats, Indices]:
        """See `nearest_rows`."""
        count = self.n if queries is None else queries.n
        require_memory(16 * count * k, f"{k:,} neighbours of {count:,} rows", "Ask for fewer rows at a time.")
        return nearest_rows(*self._plan(queries), k, skip_own, radius)

    def within(
        self, queries: Rows | None, radii: Floats, *, with_distances: bool, by_distance: bool
    ) -> tuple[Indices, Indices, Floats | None]:
        """See `rows_within`. Without `queries`, each row is one, and is not its own neighbour."""
        search, embedded = self._plan(queries)
        if embedded is None and (len(radii) > 1 or self._has_long_lists(search, radii)):  # copies' radii may differ
            embedded = self.points
        _require_room(search, self.points if embedded is None else embedded, radii, 28 if with_distances else 12)
        return rows_within(search, embedded, radii, queries is None, with_distances, by_distance)

    def _has_long_lists(self, search: Search, radii: Floats) -> bool:
        """Whether keeping all the lists open, to meet each pair once, would take longer than meeting it twice."""
        if not (search is self._tree and search.exhaustive and self.d <= _WIDEST_FOR_LONG_LISTS):
            return False
        sample = np.arange(0, search.n, 1 + search.n // 12)
        return count_within(search, None, radii, sample) > 0.01 * self.n * len(sample)

    def _plan(self, queries: Rows | None) -> tuple[Search, Rows | None]:
        """The search for these queries, and the queries as it takes them."""
        if queries is None or (self._is_named and is_same_array(queries.matrix, self.matrix)):
            return self.search(), None
        if not self._is_named:
            return self.search(), queries
        if math.isnan(queries.largest) and not self.space.metric.startswith("nan_"):
            return self._tiled(self.rows, space_for(self.rows, "nan_euclidean", self.params)), queries
        if self.metric == "hamming" and self.space.metric == "flags" and not reads_as_flags("hamming", queries.matrix):
            plain = Space("hamming")
            return self._tiled(self.rows, plain), plain.embed(queries)
        self.check_range(queries, fitted=False)
        embedded = self.space.embed(queries)
        if not self._suits_tree or _has_zero_rows(embedded):
            return self._general_search, embedded
        self._spent += min(0.4 * queries.n, 1.5 + queries.n / 16)
        if self._tree is None and self._spent < _COST_OF_A_TREE and not self.space.marks_zeros:
            return self._scan(Copies(self.n)), embedded
        return self.search(), embedded

    def search(self) -> Search:
        """Return the best search for many queries."""
        if not self._suits_tree:
            return self._general_search
        if self._tree is None:
            self._tree = self._build_tree()
        return self._tree

    def build_if_narrow(self) -> None:
        """Build a tree now where scikit-learn would, so that the first query is as quick as the rest."""
        narrow = self.d <= WIDEST_FOR_BALLS and self._is_named
        keyed = narrow and self.space.metric not in ("cosine", "sqeuclidean") and self._suits_tree
        if keyed or (self._suits_proxies and self.n > 1000):
            self.search()

    @property
    def _suits_proxies(self) -> bool:
        if callable(self.metric):
            return self.may_prune and self.n >= _FEWEST_FOR_PIVOTS and not hasattr(self.metric, "pairwise")
        return self.metric == "canberra" and not self.params and self.n > 130 * 2 ** min(self.d, 40)

    @cached_property
    def _form(self) -> tuple[str, str, float]:
        """What a search totals, and how the distance follows from that."""
        metric = self.space.metric
        total = "sqeuclidean" if metric in _BY_SQUARES else metric
        return total, metric, self.space.params.get("p", 1)

    @cached_property
    def _suits_tree(self) -> bool:
        if not self._is_named or self.space.sparse or self.d > _WIDEST_TREE:
            return False
        plain = self.space.params.keys() == ({"p"} if self.space.metric == "minkowski" else set())
        return plain and self._form[0] in SUMS and not _has_zero_rows(self.points)

    def _build_tree(self) -> Search:
        points, projection = self.points.in_row_order(), None
        if self._form[0] == "sqeuclidean" and points.d > NARROW:
            projection = best_projection(points)
        if points.mapped and points.d > NARROW and projection is None:  # the keys would be a copy of it
            return self._scan(find_copies(points))
        return TreeSearch(points, find_copies(points), *self._form, projection, self.space.marks_zeros)

    def _scan(self, copies: Copies) -> Search:
        """A search that needs nothing built, and gives the very values that the tree does."""
        points, (total, shape, power) = self.points, self._form

        def screen(queries: Rows, width: int) -> Tiles | None:
            if total == "minkowski" or queries.n < _FEWEST_FOR_TILES:
                return None
            return tiles_between(queries, points, total, {}, width, single=True)

        return TileSearch(points, copies, screen, shape, power, total)

    @cached_property
    def _general_search(self) -> Search:
        X, metric, params = self.matrix, self.metric, self.params
        if metric == "precomputed":
            return TableSearch(self.rows)
        if isinstance(metric, str):
            return canberra_search(self.rows) if self._suits_proxies else self._tiled(self.points, self.space)
        if self._suits_proxies and (search := pivot_search(self.rows, partial(metric, **params))):
            return search

        def calls(queries: Rows, width: int) -> Tiles:
            return callable_tiles(queries.numbers, X, metric, params, width)

        return TileSearch(self.rows, Copies(self.n), calls, None, 1, None)

    @staticmethod
    def _tiled(points: Rows, space: Space) -> Search:
        squares = space.metric == "euclidean" and not space.params
        copies = find_copies(points)
        metric = "sqeuclidean" if squares else space.metric
        by_column = cache(lambda: SparseTiles.holding(points, copies.distinct, metric))
        sizes = cache(lambda: sizes_of(points, metric))

        def tiles(queries: Rows, width: int) -> Tiles:
            if points.sparse and not space.params and queries.n < min(_FEWEST_FOR_BLOCKS, points.n):
                return by_column().for_rows(queries)
            if is_ratio(metric, space.params):
                return ratio_tiles(queries, points, metric, space.params, width, sizes())
            return tiles_between(queries, points, metric, space.params, width)

        return TileSearch(points, copies, tiles, "euclidean" if squares else None, 1, None)


def _require_room(search: Search, queries: Rows, radii: Floats, pair_bytes: int) -> None:
    """Refuse lists that a sample of the queries shows to be too long for memory."""
    at_worst = queries.n * search.copies.n_rows * pair_bytes
    if at_worst > 1e9 and at_worst > memory_limit():
        sample = np.random.default_rng(0).integers(queries.n, size=256)
        pairs = count_within(search, queries.subset(sample), radii[sample % len(radii)]) * queries.n // len(sample)
        require_memory(
            pair_bytes * pairs, f"About {pairs:,} neighbours", "Use a smaller radius, or fewer rows at a time."
        )


def _has_zero_rows(rows: Rows) -> bool:
    """Under the cosine they are at 1 from everything, so they have no place in a tree unless marked."""
    return rows.factors is not None and not rows.factors.all()
