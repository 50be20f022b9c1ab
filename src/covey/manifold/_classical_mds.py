"""Classical multidimensional scaling, or principal coordinates (Torgerson, 1952)."""

from typing import Any, ClassVar, Self

import numpy as np

from covey._core.arrays import Data, Floats
from covey._core.base import Estimator, fit_method, public
from covey._core.memory import require_memory
from covey._core.params import DICT, NONE, Constraint, integer
from covey._core.progress import begin_fit
from covey._core.validation import check_squares
from covey._linalg.eigen import with_largest_positive
from covey._linalg.symmetric import Stored, mirrored_blocks
from covey._spatial.metrics import Metric, Params
from covey.manifold._distances import METRIC, check_rows_for, distance_matrix


@public
class ClassicalMDS(Estimator):
    """Place the rows so that the dot products which their distances imply are best kept.

    Parameters
    ----------
    n_components : int, default=2
        The dimensions.
    metric : str or callable, default="euclidean"
        With "euclidean", the result is PCA's. With "precomputed", X holds symmetric distances.
    metric_params : dict or None, default=None
        The metric's own parameters.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The rows' places. A column whose eigenvalue is not positive is zero.
    dissimilarity_matrix_ : ndarray of shape (n_samples, n_samples)
        The distances.
    eigenvalues_ : ndarray of shape (n_components,)
        The greatest of the matrix of those dot products.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.manifold import ClassicalMDS
    >>> miles = [[0, 1, 5], [1, 0, 4], [5, 4, 0]]
    >>> ClassicalMDS(1, metric="precomputed").fit_transform(miles).round(6).tolist()
    [[-2.0], [-1.0], [3.0]]
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_components": integer(1),
        "metric": METRIC,
        "metric_params": DICT | NONE,
    }

    def __init__(
        self, n_components: int = 2, *, metric: Metric = "euclidean", metric_params: Params | None = None
    ) -> None:
        self.n_components = n_components
        self.metric = metric
        self.metric_params = metric_params

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Embed the rows. `y` is not used."""
        rows = check_rows_for(self.metric, X, self, sparse=None)
        task = begin_fit(self, X, y, None)
        if self.metric == "precomputed":
            check_squares(rows, floor=True)
            distances = rows.matrix
            if not all(np.allclose(*pair, atol=1e-10 * rows.largest) for pair in mirrored_blocks(distances)):
                raise ValueError("Precomputed distances must be symmetric, and X is not.")
        else:
            require_memory(8 * rows.n**2, f"The distances of {rows.n:,} rows", "For Euclidean ones, use PCA.")
            distances = distance_matrix(rows, self.metric, self.metric_params)
        values, vectors, _ = Stored(distances, distances=True).centred_eigenpairs(min(self.n_components, rows.n))
        self.dissimilarity_matrix_, self.eigenvalues_ = distances.astype(rows.dtype, copy=False), values
        self.embedding_ = with_largest_positive(vectors).T * np.sqrt(np.maximum(values, 0))
        task.end(dict)
        return self

    def fit_transform(self, X: Data, y: Data = None) -> Floats:
        """Fit to X and return `embedding_`."""
        return self.fit(X).embedding_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags
