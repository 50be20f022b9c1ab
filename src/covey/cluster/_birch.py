"""BIRCH."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import Estimator, fit_method, public, warn
from covey._core.params import BOOLEAN, NONE, POSITIVE, Constraint, estimator_with, integer
from covey._core.progress import begin_fit
from covey._core.validation import check_rows, check_squares
from covey._spatial.centres import checked_centres, distances_to_centres, nearest_centres
from covey._spatial.index import NeighbourIndex
from covey.cluster._agglomerative import AgglomerativeClustering
from covey.cluster._cf_tree import Tree
from covey.cluster._cf_views import NodeView

_FEWEST_FOR_DENSE_CENTRES = 50  # sparse rows


@public
class Birch(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, Estimator):
    """Sum the rows up in small subclusters, in one pass, and then cluster those.

    Parameters
    ----------
    threshold : float, default=0.5
        The greatest radius of a subcluster: the root of its mean squared distance from its centre.
    branching_factor : int, default=50
        The most entries in a node of the tree that holds them.
    n_clusters : int, clusterer or None, default=3
        What groups the subclusters: Ward's linkage into so many, a clone of a clusterer, or nothing.
    compute_labels : bool, default=True
        Whether a fit labels its rows.

    Attributes
    ----------
    subcluster_centers_ : ndarray of shape (n_subclusters, n_features)
        The subclusters' means.
    subcluster_labels_ : ndarray of shape (n_subclusters,)
        Their clusters.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row of the last call, by its nearest subcluster.
    root_, dummy_leaf_ : object
        Read-only views of the tree's root, and of a node whose `next_leaf_` is the first leaf.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.cluster import Birch
    >>> model = Birch(n_clusters=None).partial_fit([[0.0], [5.0]]).partial_fit([[0.5], [5.5]])
    >>> model.subcluster_centers_.tolist(), model.predict([[4.0]]).tolist()
    ([[0.25], [5.25]], [1])
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "threshold": POSITIVE,
        "branching_factor": integer(2),
        "n_clusters": integer(1) | estimator_with("fit_predict") | NONE,
        "compute_labels": BOOLEAN,
    }

    _tree: dict[str, Any]
    subcluster_centers_: Floats

    def __init__(
        self, *, threshold: float = 0.5, branching_factor: int = 50, n_clusters: Any = 3, compute_labels: bool = True
    ) -> None:
        self.threshold = threshold
        self.branching_factor = branching_factor
        self.n_clusters = n_clusters
        self.compute_labels = compute_labels

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Build a new tree from X, an array, data frame or sparse matrix. `y` is not used."""
        return self._add(X, y, None, "fit")

    @fit_method
    def partial_fit(self, X: Data = None, y: Data = None) -> Self:
        """Add X to the tree, and cluster the subclusters anew. Without X, do only the second.

        The tree keeps the `threshold` and `branching_factor` with which it began.
        """
        if X is not None:
            return self._add(X, y, getattr(self, "_tree", None), "partial_fit")
        self._require_fitted("_tree")
        self.subcluster_labels_ = self._group(self._precise("subcluster_centers_"))
        return self

    def _add(self, X: Data, y: Data, saved: dict[str, Any] | None, name: str) -> Self:
        rows = check_rows(X, self, reset=saved is None)
        check_squares(rows, floor=saved is None)
        task = begin_fit(self, X, y, None, name=name)
        if saved is None:
            self._shape, dtype = (rows.d, self.branching_factor, self.threshold), rows.dtype
        elif rows.d != self._shape[0]:
            raise ValueError(f"X has {rows.d} columns, but the tree has {self._shape[0]}.")
        else:
            dtype = self.subcluster_centers_.dtype
        tree = Tree(*self._shape, saved)
        tree.add(rows)
        self._tree, centres, self._derived = tree.saved(), tree.leaf_centres(), {}
        self.subcluster_centers_, self.subcluster_labels_ = centres, self._group(centres)
        self._round(dtype, "subcluster_centers_")
        self.__dict__.pop("labels_", None)
        if self.compute_labels:
            self.labels_ = self.predict(rows)
        task.end(dict)
        return self

    def _group(self, centres: Floats) -> Indices:
        wanted = self.n_clusters
        if wanted is not None and not isinstance(wanted, Integral):
            return np.asarray(clone(wanted).fit_predict(centres))
        if wanted is not None and len(centres) < int(wanted):
            warn(
                f"There are {len(centres)} subclusters, fewer than n_clusters={wanted}. Lower threshold.",
                ConvergenceWarning,
            )
        if wanted is None or len(centres) < max(int(wanted), 2):
            return np.arange(len(centres))
        return AgglomerativeClustering(int(wanted)).fit(centres).labels_

    def _rows_and_centres(self, X: Data) -> tuple[Rows, Floats]:
        self._require_fitted("subcluster_centers_")
        rows = check_rows(X, self)
        return rows, checked_centres(self._precise("subcluster_centers_"), rows, "subcluster_centers_")

    def predict(self, X: Data) -> Indices:
        """Return the cluster of each row's nearest subcluster."""
        self._require_fitted("subcluster_centers_")
        rows = check_rows(X, self)
        self._require_shapes(subcluster_centers_=("k", rows.d), subcluster_labels_=("k",))
        if rows.sparse and rows.n < _FEWEST_FOR_DENSE_CENTRES:
            return self.subcluster_labels_[self._sparse_index(rows).nearest(rows, 1)[1][:, 0]]
        return self.subcluster_labels_[nearest_centres(*self._rows_and_centres(rows))]

    def _sparse_index(self, rows: Rows) -> NeighbourIndex:
        """The centres of sparse rows are mostly zeros, which a small call has no time to read."""
        source, index = self._derived.get("index", (None, None))
        if source is not self.subcluster_centers_:
            index = NeighbourIndex(csr_array(self._rows_and_centres(rows)[1]), "euclidean", {})
            self._derived["index"] = self.subcluster_centers_, index
        return index

    def transform(self, X: Data) -> Floats:
        """Return the distance from each row to each subcluster's centre."""
        rows, centres = self._rows_and_centres(X)
        return distances_to_centres(rows, centres, np.result_type(rows.dtype, self.subcluster_centers_.dtype))

    @property
    def root_(self) -> NodeView:
        self._require_fitted("_tree")
        return NodeView(self._tree, self._tree["root"])

    @property
    def dummy_leaf_(self) -> NodeView:
        self._require_fitted("_tree")
        return NodeView(self._tree, None)

    @property
    def _n_features_out(self) -> int:
        return len(self.subcluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags
