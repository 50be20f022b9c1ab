"""The isolation forest (Liu, Ting and Zhou, 2008)."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from covey._core._pool import JobLimit, threads_allowed
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import fit_method, public, warn
from covey._core.detached import detached
from covey._core.memory import require_memory
from covey._core.outliers import CONTAMINATION, Detector, offset_for
from covey._core.params import BOOLEAN, N_JOBS, RANDOM_STATE, VERBOSE, Constraint, integer, interval, one_of
from covey._core.progress import begin_fit
from covey._core.random import Seed, random_stream
from covey._core.validation import check_rows, check_weights
from covey.ensemble._bagging import Bagging
from covey.ensemble._growing import grow_trees
from covey.ensemble._paths import Paths
from covey.ensemble._scoring import column_shares, forest_scores
from covey.ensemble._sklearn_trees import blank_tree, sklearn_tree

_LARGEST_BRIEF = 2_000_000  # rows of a tree that is grown in well under a second
_USUAL_SAMPLE = 256
_MOST = 2**31 - 1  # rows, columns or seeds
_MOST_NODES = 2**29
_DRAWS_AT_ONCE = 1 << 18


@public
class IsolationForest(Detector):
    """Find outliers as the rows that a few random cuts set apart from the others.

    X may be sparse, and may hold NaN for missing values.

    Parameters
    ----------
    n_estimators : int, default=100
        How many trees there are.
    max_samples : "auto", int or float, default="auto"
        The rows drawn for each tree: a number, a share of X, or up to 256. A tree's depth is at
        most the base-2 logarithm of that, rounded up.
    contamination : "auto" or float, default="auto"
        The share of the training rows, up to 0.5, that count as outliers. "auto" draws the line
        at a score of -0.5.
    max_features : int or float, default=1.0
        The columns drawn for each tree: a number, or a share.
    bootstrap : bool, default=False
        Whether a tree may draw a row more than once.
    n_jobs : int or None, default=None
        The most threads to use. None is all cores.
    random_state : int, RandomState or None, default=None
        The source of the draws.
    verbose : int, default=0
        If not 0, print a line when the trees are grown.
    warm_start : bool, default=False
        Whether `fit` keeps the trees that there are, and adds more up to `n_estimators`.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an outlier.
    max_samples_ : int
        The rows drawn for each tree.
    estimators_ : list of ExtraTreeRegressor
        Copies of the trees for inspection, made on first access. Their values and impurities are 0.
    estimator_ : ExtraTreeRegressor
        An unfitted tree with their parameters.
    estimators_features_, estimators_samples_ : list of ndarray
        The columns and the rows that each tree drew.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.ensemble import IsolationForest
    >>> X = [[0.0], [0.1], [0.2], [0.3], [0.4], [0.5], [9.0]]
    >>> IsolationForest(random_state=0).fit(X).predict([[0.25], [20.0]]).tolist()
    [1, -1]
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_estimators": integer(1),
        "max_samples": one_of("auto") | integer(1) | interval(0, 1, "right"),
        "contamination": one_of("auto") | CONTAMINATION,
        "max_features": integer(-math.inf) | interval(0, 1, "right"),
        "bootstrap": BOOLEAN,
        "n_jobs": N_JOBS,
        "random_state": RANDOM_STATE,
        "verbose": VERBOSE,
        "warm_start": BOOLEAN,
    }

    n_features_in_: int
    _nodes: NDArray[np.void]
    _batches: list[dict[str, Any]]  # for each fit that added trees: their seeds, and the arguments of their Bagging

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: str | float = "auto",
        contamination: str | float = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.contamination = contamination
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start

    @fit_method
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Grow the trees on X. `sample_weight` sets each row's chance of being drawn. `y` is not used."""
        if not (self.warm_start and hasattr(self, "_nodes")):
            self._batches, self._derived = [], {}
        with JobLimit(self.n_jobs):
            rows, n, weights = self._training_rows(X, sample_weight)
            task = begin_fit(self, X, y, sample_weight)
            self._add_trees(rows, self._draws_for(n, weights))
            self._derived = {"trees": self._derived.get("trees", [])}
            self.offset_ = -0.5 if isinstance(self.contamination, str) else self._offset(X, rows, self.contamination)
        task.end(dict)
        return self

    def _training_rows(self, X: Data, sample_weight: Data) -> tuple[Any, int, Floats | None]:
        """The rows as `_grow` and `_offset` take them, their number, and their weights."""
        rows = check_rows(X, self, reset=True, allow_nan=True, allow_infinity=True, sparse="csc")
        n = rows.d if rows.sparse else rows.n
        return rows, n, check_weights(sample_weight, n)

    def _grow(self, rows: Rows, draws: dict[str, Any], seeds: NDArray[np.uint32]) -> NDArray[np.void]:
        return grown(rows, draws, seeds)

    def _offset(self, X: Data, rows: Rows, contamination: float) -> float:
        return offset_for(self.score_samples(X if rows.sparse else rows), contamination)

    def _draws_for(self, n: int, weights: Floats | None) -> dict[str, Any]:
        d, share = self.n_features_in_, self.max_features
        if max(n, d) > _MOST:
            raise ValueError(f"A forest learns from at most {_MOST:,} rows and columns; X has {n:,} and {d:,}.")
        if self._batches and d != self._batches[0]["d"]:
            raise ValueError(f"warm_start needs the {self._batches[0]['d']} columns of the last fit; X has {d}.")
        n_columns = max(1, int(share if isinstance(share, Integral) else share * d))
        if n_columns > d:
            raise ValueError(f"max_features is {share}, but X has {d} columns.")
        if weights is not None:
            weights = weights / weights.max()  # a copy, whose sum is finite
        self.max_samples_ = self._sample_size(
            n, n if weights is None or self.bootstrap else int(np.count_nonzero(weights))
        )
        sizes = {"n": n, "size": self.max_samples_, "d": d, "n_columns": n_columns}
        return sizes | {"bootstrap": self.bootstrap, "weights": weights}

    def _sample_size(self, n: int, available: int) -> int:
        wanted = self.max_samples
        if isinstance(wanted, str):
            return min(_USUAL_SAMPLE, available)
        size = int(wanted if isinstance(wanted, Integral) else wanted * n)
        if size > n:
            warn(f"max_samples is {size}, but X has {n} rows; each tree draws {n}.", UserWarning)
        if not 1 <= min(size, n) <= available:
            raise ValueError(f"max_samples={wanted} asks for {size} rows a tree; X has {available} that can be drawn.")
        return min(size, n)

    def _add_trees(self, rows: Rows, draws: dict[str, Any]) -> None:
        old = len(self) if self._batches else 0
        if self.n_estimators < old:
            raise ValueError(
                f"warm_start cannot take trees away: there are {old}, and n_estimators is {self.n_estimators}."
            )
        with random_stream(self.random_state) as stream:
            # scikit-learn spends a draw for each row on targets that its trees ignore.
            for left in range(0 if isinstance(self.random_state, Integral) else draws["n"], 0, -_DRAWS_AT_ONCE):
                stream.random_sample(min(left, _DRAWS_AT_ONCE))
            if self.n_estimators == old:
                warn(f"With warm_start, no tree is added unless n_estimators is raised above {old}.", UserWarning)
                return
            seeds = stream.randint(_MOST, size=self.n_estimators)[old:].astype(np.uint32)
        nodes = self._grow(rows, draws, seeds)
        self._nodes = np.concatenate([self._nodes, nodes]) if old else nodes
        self._batches = [*self._batches, draws | {"seeds": seeds}]
        if len(self._nodes) > _MOST_NODES:
            raise ValueError(f"A forest holds at most {_MOST_NODES:,} nodes. Lower n_estimators or max_samples.")
        if self.verbose:
            print(f"Grew {len(seeds)} trees of {len(nodes):,} nodes in all")

    def score_samples(self, X: Data) -> Floats:
        """Return each row's score, from -1 to 0. The sooner the trees set a row apart, the lower it is."""
        with JobLimit(self.n_jobs):
            return forest_scores(*self._paths_and_rows(X))

    def explain(self, X: Data) -> Floats:
        """Return each column's share in each row's score, in an array of X's shape whose rows sum to 1.

        A cut that leaves a row among few others shortens its expected path, and so lowers its score.
        A column's share is the part of all such shortening that comes from cuts on that column.
        """
        with JobLimit(self.n_jobs):
            paths, rows = self._paths_and_rows(X)
            require_memory(8 * rows.n * rows.d, "The shares of X's columns", "Explain only the rows that score worst.")
            return column_shares(paths, rows)

    def _paths_and_rows(self, X: Data) -> tuple[Paths, Rows]:
        self._require_fitted("_nodes")
        rows = check_rows(X, self, allow_nan=True, allow_infinity=True, any_order=True)
        if rows.d != self._batches[0]["d"]:
            raise ValueError(f"X has {rows.d} columns, but the trees were grown on {self._batches[0]['d']}.")
        gaps = math.isnan(rows.largest)
        if gaps not in self._derived:
            expected = _expected_depths(max(batch["size"] for batch in self._batches))
            # With no cut at all, no row stands out, however many distinct ones each tree drew.
            typical = _expected_depths(self.max_samples_)[-1] if len(self._nodes) > len(self) else 0.0
            self._derived[gaps] = Paths(self._nodes, rows.d, expected, typical, gaps)
        return self._derived[gaps], rows

    def _bags(self) -> Iterator[tuple[int, Indices, Indices]]:
        self._require_fitted("_nodes")
        for batch in self._batches:
            bagging = Bagging(**{name: value for name, value in batch.items() if name != "seeds"})
            yield from map(bagging.for_seed, batch["seeds"])

    @property
    def estimators_features_(self) -> list[Indices]:
        return [columns for _, columns, _ in self._bags()]

    @property
    def estimators_samples_(self) -> list[Indices]:
        return [rows for _, _, rows in self._bags()]

    @property
    def estimator_(self) -> Any:
        self._require_fitted("_nodes")
        return blank_tree(_depth_for(self.max_samples_), self.random_state)

    @property
    def estimators_(self) -> list[Any]:
        self._require_fitted("_nodes")
        trees = self._derived.get("trees", [])
        if len(trees) < len(self):
            nodes = np.split(self._nodes, np.flatnonzero(self._nodes["depth"] == 0)[1:])
            missing = itertools.islice(zip(nodes, self._bags(), strict=True), len(trees), None)
            trees = self._derived["trees"] = trees + [
                sklearn_tree(own, columns, self.n_features_in_, _depth_for(len(rows)), seed)
                for own, (seed, columns, rows) in missing
            ]
        return trees

    def __len__(self) -> int:
        self._require_fitted("_nodes")
        return sum(len(batch["seeds"]) for batch in self._batches)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def grown(
    rows: Rows, draws: dict[str, Any], seeds: NDArray[np.uint32], held: Indices | None = None
) -> NDArray[np.void]:
    """Return the nodes of a tree for each seed. With `held`, the rows are only those, in order."""
    bagging = Bagging(**draws, n_trees=len(seeds))
    if held is not None:
        bagging.renumber(held)
    grow = partial(grow_trees, rows, bagging, deepest=_depth_for(draws["size"]))
    if draws["size"] < _LARGEST_BRIEF:
        return grow(seeds=seeds)
    rounds = np.array_split(seeds, math.ceil(len(seeds) / threads_allowed()))  # Ctrl-C abandons only one of them
    return np.concatenate([detached(partial(grow, seeds=part)) for part in rounds])


def _depth_for(size: int) -> int:
    return max(1, (size - 1).bit_length())


def _expected_depths(most: int) -> Floats:
    """The mean depth of a row in a random tree of each size up to `most`, as the paper estimates it."""
    others = np.arange(2.0, most)
    return np.concatenate([[0, 0, 1][: most + 1], 2 * (np.log(others) + np.euler_gamma - others / (others + 1))])
