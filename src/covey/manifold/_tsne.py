"""t-SNE (van der Maaten and Hinton, 2008), exact or with a Barnes-Hut tree (van der Maaten, 2014)."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from covey._core._pool import JobLimit
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import fit_method, public
from covey._core.params import (
    DICT,
    N_JOBS,
    NONE,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    Constraint,
    integer,
    interval,
    one_of,
    real,
)
from covey._core.progress import Task, begin_fit
from covey._core.random import Seed, random_stream
from covey._core.validation import check_enough_rows, check_rows
from covey._spatial.base import SearchingEstimator
from covey._spatial.index import NeighbourIndex
from covey._spatial.metrics import Metric, Params
from covey.decomposition import PCA
from covey.manifold._descent import Descent
from covey.manifold._distances import METRIC
from covey.manifold._placing import Placer
from covey.manifold._shares import exact_descent, neighbour_shares, tree_descent

_EARLY_STEPS = 250
_CHECK_EVERY = 50
_START_SPREAD = 1e-4
_PLACING_PERPLEXITY = 5  # a wider one draws a new row away from its own cluster


@public
class TSNE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SearchingEstimator):
    """Draw a map in which rows that are neighbours stay neighbours.

    Parameters
    ----------
    n_components : int, default=2
        The dimensions: at most 3 for "barnes_hut".
    perplexity : float, default=30.0
        About how many neighbours each row attends to. It must be below the number of rows.
    early_exaggeration : float, default=12.0
        How much harder neighbours pull in the first 250 steps.
    learning_rate : float or "auto", default="auto"
        The size of a step. "auto" is `n_samples / early_exaggeration / 4`, and at least 50.
    max_iter : int, default=1000
        The most steps, at least 250.
    n_iter_without_progress : int, default=300
        After the early steps, stop when the divergence has not fallen for so many. It is measured every 50.
    min_grad_norm : float, default=1e-7
        Stop when the gradient is no longer than this.
    metric : str or callable, default="euclidean"
        As in `NearestNeighbors`. Sparse precomputed distances need `3 * perplexity + 1` for each row.
    metric_params : dict or None, default=None
        The metric's own parameters.
    init : {"pca", "random"} or ndarray of shape (n_samples, n_components), default="pca"
        The first map. Precomputed distances cannot use "pca".
    verbose : int, default=0
        At 1, print the divergence after each phase; at 2, every 50 steps.
    random_state : int, RandomState or None, default=None
        Seeds the first map.
    method : {"barnes_hut", "exact"}, default="barnes_hut"
        "exact" lets every pair act, in quadratic time and memory.
    angle : float, default=0.5
        A group of places pushes as one if its width is under this share of its distance.
    n_jobs : int or None, default=None
        The most threads to use. None is all cores.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The map.
    kl_divergence_ : float
        How far its neighbourhoods are from those of the rows.
    learning_rate_ : float
        The rate that was used.
    n_iter_ : int
        The number of the last step, counting from zero.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> import numpy as np
    >>> from covey.manifold import TSNE
    >>> X = np.random.default_rng(0).normal(size=(60, 5)) + np.repeat([[0], [9]], 30, axis=0)
    >>> model = TSNE(perplexity=10, random_state=0).fit(X)
    >>> place = model.transform([[9, 9, 9, 9, 9]])
    >>> bool(np.linalg.norm(model.embedding_ - place, axis=1).argmin() >= 30)  # amid the second group
    True
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_components": integer(1),
        "perplexity": POSITIVE,
        "early_exaggeration": real(1),
        "learning_rate": one_of("auto") | POSITIVE,
        "max_iter": integer(_EARLY_STEPS),
        "n_iter_without_progress": integer(-1),
        "min_grad_norm": real(0),
        "metric": METRIC,
        "metric_params": DICT | NONE,
        "init": one_of("pca", "random") | Constraint("an array", lambda v: isinstance(v, np.ndarray)),
        "verbose": VERBOSE,
        "random_state": RANDOM_STATE,
        "method": one_of("barnes_hut", "exact"),
        "angle": interval(0, 1, "both"),
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 30.0,
        early_exaggeration: float = 12.0,
        learning_rate: float | str = "auto",
        max_iter: int = 1000,
        n_iter_without_progress: int = 300,
        min_grad_norm: float = 1e-7,
        metric: Metric = "euclidean",
        metric_params: Params | None = None,
        init: str | Floats = "pca",
        verbose: int = 0,
        random_state: Seed = None,
        method: str = "barnes_hut",
        angle: float = 0.5,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.n_iter_without_progress = n_iter_without_progress
        self.min_grad_norm = min_grad_norm
        self.metric = metric
        self.metric_params = metric_params
        self.init = init
        self.verbose = verbose
        self.random_state = random_state
        self.method = method
        self.angle = angle
        self.n_jobs = n_jobs

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Draw the map. `y` is not used.

        For `transform`, the model keeps X. A dense one is used where it lies, so it must not be changed.
        """
        with JobLimit(self.n_jobs):
            rows = self._check_rows(X, self.metric, reset=True, own_copy=True)
            self._check_sizes(rows)
            task = begin_fit(self, X, y, None, max_subtasks=math.ceil(self.max_iter / _CHECK_EVERY))
            auto = max(rows.n / self.early_exaggeration / 4, 50.0)
            self.learning_rate_ = auto if isinstance(self.learning_rate, str) else self.learning_rate
            index, start = self._index_for(rows), self._first_map(rows)
            if self.method == "exact":
                descent, places = exact_descent(rows, self.metric, self.metric_params, self.perplexity, start)
            else:
                descent, places = tree_descent(index, self.perplexity, start, self.angle)
            self._descend(descent, places, task)
        if self.metric == "precomputed":  # new rows bring their own distances
            index = NeighbourIndex(csr_array((rows.n, rows.n)), "precomputed", {})
        self._index, self._weight, self._derived = index, descent.weight, {}
        self.embedding_ = descent.places[places].astype(np.promote_types(start.dtype, np.float32))
        task.end(dict)
        return self

    def fit_transform(self, X: Data, y: Data = None) -> Floats:
        """Fit to X and return `embedding_`."""
        return self.fit(X).embedding_

    def _check_sizes(self, rows: Rows) -> None:
        check_enough_rows(rows, 2, "a map")
        if self.perplexity >= rows.n:
            raise ValueError(f"perplexity must be below n_samples={rows.n}; it is {self.perplexity}.")
        if self.method == "barnes_hut" and self.n_components > 3:
            raise ValueError(f"n_components={self.n_components} needs method='exact': the tree takes at most 3.")

    def _first_map(self, rows: Rows) -> Floats:
        shape = rows.n, self.n_components
        if not isinstance(self.init, str):
            given = check_rows(self.init, name="init", sparse=None)
            if given.matrix.shape != shape or given.largest > 1e15:
                raise ValueError(f"init must have shape {shape} and values below 1e15; its shape is {self.init.shape}.")
            return given.matrix
        if self.init == "pca" and self.metric == "precomputed":
            raise ValueError("init='pca' needs the rows, not precomputed distances. Pass init='random'.")
        with random_stream(self.random_state) as stream:
            if self.init == "random":
                return _START_SPREAD * stream.standard_normal(shape).astype(np.float32)
            pca = PCA(self.n_components, random_state=stream).set_output(transform="default")
            places = pca.fit_transform(rows.matrix.astype(np.float64, copy=False))
        return (places * (_START_SPREAD / (places[:, 0].std() or 1))).astype(np.float32)

    def _descend(self, descent: Descent, places: Indices, task: Task) -> None:
        self.n_iter_ = -1
        early = self.early_exaggeration, 0.5, _EARLY_STEPS, _EARLY_STEPS
        for exaggeration, momentum, end, patience in early, (1.0, 0.8, self.max_iter, self.n_iter_without_progress):
            best, best_step = math.inf, self.n_iter_ + 1
            descent.come_to_rest()
            while self.n_iter_ + 1 < end:
                part, count = task.begin("steps"), min(_CHECK_EVERY, end - self.n_iter_ - 1)
                divergence, slope = descent.run(count, exaggeration, momentum, self.learning_rate_)
                self.n_iter_, self.kl_divergence_ = self.n_iter_ + count, divergence
                self._say(2, f"Step {self.n_iter_ + 1}: divergence {divergence:.7f}, gradient {slope:.7f}.")
                if part.end(lambda: {"embedding_": descent.places[places]}):
                    return
                if divergence < best:
                    best, best_step = divergence, self.n_iter_
                elif self.n_iter_ - best_step > patience:
                    break
                if slope <= self.min_grad_norm:
                    break
            self._say(
                1, f"After {self.n_iter_ + 1} steps, at exaggeration {exaggeration:g}: divergence {divergence:f}."
            )
        if self.max_iter == _EARLY_STEPS == self.n_iter_ + 1:  # as in scikit-learn, an empty phase counts as a step
            self.n_iter_, self.kl_divergence_ = _EARLY_STEPS, descent.gradient()[0]

    def _say(self, level: int, message: str) -> None:
        if self.verbose >= level:
            print(f"[t-SNE] {message}", flush=True)

    def transform(self, X: Data) -> Floats:
        """Return where new rows fall in the map, which does not move. Each is placed by itself.

        A copy of a fitted row gets that row's place. Under "precomputed", X holds distances to the fitted rows.
        """
        self._require_fitted("embedding_")
        self._require_shapes(embedding_=(self._index.n, "m"))
        index, known = self._index, check_rows(self.embedding_, name="embedding_", sparse=None).matrix
        if known.shape[1] > 3:
            raise ValueError("transform needs embedding_ to have at most 3 columns.")
        with JobLimit(self.n_jobs):
            rows = self._check_rows(X, self.metric, reset=False)
            perplexity = min(self.perplexity, _PLACING_PERPLEXITY)
            graph, nearest, gaps = neighbour_shares(index, rows, perplexity)
            places, new = known[nearest], np.flatnonzero(gaps > 0)
            if len(new):
                placer = self._placer(known)
                new = new[np.argsort(placer.ranks[nearest[new]])]
                places[new] = placer.settle(places[new], graph[new])
        return places

    def _placer(self, known: Floats) -> Placer:
        """The tree of the map, built again if that has been changed."""
        held = self._derived.get("placer")
        if held is None or not np.array_equal(held[0], known):
            held = self._derived["placer"] = known.copy(), Placer(known, self._weight, self.angle)
        return held[1]

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags
