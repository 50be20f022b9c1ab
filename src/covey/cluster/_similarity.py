"""Features that say how near each row is to each of some centres."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from covey._core.arrays import Data, Floats
from covey._core.base import Estimator, fit_method, public
from covey._core.params import BOOLEAN, POSITIVE, RANDOM_STATE, Constraint, integer, one_of
from covey._core.progress import begin_fit
from covey._core.random import Seed
from covey._core.validation import check_rows, check_weights
from covey._linalg._moments import column_variances
from covey._spatial.centres import checked_centres, distances_to_centres
from covey.cluster._kmeans import KMeans

_VALUES_AT_ONCE = 1 << 17


@public
class ClusterSimilarity(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Find centres by k-means, and give each row's Gaussian affinity to each: `exp(-gamma * distance**2)`.

    Parameters
    ----------
    n_clusters : int, default=8
        How many centres, and so output columns.
    gamma : float or "scale", default="scale"
        How quickly an affinity falls. "scale" is one over twice the mean squared distance of the rows from their
        own centres, so that a typical row has an affinity of 0.6 to its own in any units.
    normalize : bool, default=False
        Whether to scale each row's affinities to a sum of 1, which makes them a soft clustering.
    n_init : int or "auto", default="auto"
        The starts of k-means.
    random_state : int, RandomState or None, default=None
        Seeds them.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    gamma_ : float
        The value in use.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.cluster import ClusterSimilarity
    >>> model = ClusterSimilarity(2, gamma=0.1, random_state=0).fit([[0], [2], [10], [12]])
    >>> sorted(model.transform([[2]]).round(3).ravel().tolist())
    [0.0, 0.905]
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_clusters": integer(1),
        "gamma": POSITIVE | one_of("scale"),
        "normalize": BOOLEAN,
        "n_init": one_of("auto") | integer(1),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        gamma: float | str = "scale",
        normalize: bool = False,
        n_init: int | str = "auto",
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.gamma = gamma
        self.normalize = normalize
        self.n_init = n_init
        self.random_state = random_state

    @fit_method
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the centres. `y` is not used."""
        rows = check_rows(X, self, reset=True)
        weights, task = check_weights(sample_weight, rows.n), begin_fit(self, X, y, sample_weight)
        model = KMeans(self.n_clusters, n_init=self.n_init, random_state=self.random_state)
        self.cluster_centers_ = model.fit(rows.matrix, sample_weight=weights).cluster_centers_
        if isinstance(self.gamma, str):
            spread = model.inertia_ / (rows.n if weights is None else weights.sum())
            # Where every row is a centre, the spread is that between them.
            self.gamma_ = 0.5 / float(spread or column_variances(rows).sum() / self.n_clusters or 1)
        else:
            self.gamma_ = float(self.gamma)
        task.end(dict)
        return self

    def transform(self, X: Data) -> Floats:
        """Return each row's affinity to each centre."""
        self._require_fitted("cluster_centers_")
        rows = check_rows(X, self)
        dtype = np.result_type(rows.dtype, np.asarray(self.cluster_centers_).dtype)
        result = distances_to_centres(rows, checked_centres(self.cluster_centers_, rows, "cluster_centers_"), dtype)
        for part in np.array_split(result, 1 + result.size // _VALUES_AT_ONCE):
            part[:] = self._affinities(np.square(part, dtype=np.float64))
        return result

    def _affinities(self, squares: Floats) -> Floats:
        if self.normalize:  # then a far row's do not all vanish
            squares -= squares.min(axis=1, keepdims=True)
        with np.errstate(over="ignore", under="ignore"):
            np.exp(np.multiply(squares, -self.gamma_, out=squares), out=squares)
        return squares / squares.sum(axis=1, keepdims=True) if self.normalize else squares

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
