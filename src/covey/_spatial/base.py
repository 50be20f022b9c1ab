"""What the estimators that search for neighbours have in common."""

import copy
from typing import Any, ClassVar

from scipy.sparse import issparse
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from covey._core._rows import Rows
from covey._core.arrays import Data
from covey._core.base import Estimator, warn
from covey._core.conversion import is_integer_table
from covey._core.params import CALLABLE, DICT, N_JOBS, NONE, Constraint, integer, one_of
from covey._core.validation import check_pairwise, check_rows
from covey._spatial.flags import reads_as_flags
from covey._spatial.index import WIDEST_FOR_BALLS, NeighbourIndex
from covey._spatial.metrics import (
    NEIGHBOUR_METRICS,
    Metric,
    Params,
    check_sparse_metric,
    name_of,
    simplest_form,
    warn_if_not_boolean,
    with_estimates,
)

# Those of scikit-learn's boolean metrics that it reads without a warning.
_READ_QUIETLY = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath")


def _warn_of_flags(X: Data, metric: Metric) -> None:
    if metric not in _READ_QUIETLY:
        warn_if_not_boolean(X, metric)


class SearchingEstimator(Estimator):
    """Keeps its rows in `_index`, which is saved as plain arrays and built again on use."""

    algorithm: str = "auto"  # for subclasses without that parameter
    metric: Metric
    metric_params: Params | None
    n_jobs: int | None
    _index: NeighbourIndex

    _constraints: ClassVar[dict[str, Constraint]] = {
        "algorithm": one_of("auto", "ball_tree", "brute", "kd_tree"),
        "leaf_size": integer(1),
        "metric": one_of(*NEIGHBOUR_METRICS) | CALLABLE,
        "metric_params": DICT | NONE,
        "n_jobs": N_JOBS,
    }

    def _check_rows(self, X: Data, metric: Metric, *, reset: bool, own_copy: bool = False, **options: Any) -> Rows:
        """Check the rows of a fit, or those to compare with them."""
        if metric == "precomputed" and issparse(X) and X.format not in ("csr", "csc", "coo", "lil"):
            raise TypeError(f"Precomputed distances in {X.format!r} format lose their zeros. Pass X as CSR.")
        _warn_of_flags(X, metric)
        if own_copy and issparse(X) and X.format == "csr":  # kernels trust its structure, which its owner might change
            X = copy.copy(X)
            X.data, X.indices, X.indptr = X.data.copy(), X.indices.copy(), X.indptr.copy()
        options = {"keep_numbers": callable(metric), "any_order": metric == "precomputed", **options}
        rows = check_rows(X, self, reset=reset, **options)
        if metric != "precomputed":
            return rows
        values = rows.matrix.data if rows.sparse else rows.matrix
        if values.size and (lowest := values.min()) < 0:
            raise ValueError(f"Negative values in data: precomputed distances reach {lowest} in X.")
        if reset:
            check_pairwise(rows, "distances")
        return rows

    def _index_for(self, rows: Rows, power: float | None = None) -> NeighbourIndex:
        """Return an index of checked rows, with the metric's parameters checked too."""
        metric, params = self.metric, dict(self.metric_params or {})
        if hasattr(metric, "pairwise"):
            metric = name_of(metric) or metric
        if metric == "pyfunc":
            metric = params.pop("func", None)
            if not callable(metric):
                raise ValueError("The metric 'pyfunc' needs a function as metric_params['func'].")
        if not isinstance(metric, str):
            return self._with_pruning(NeighbourIndex(rows.numbers, metric, params, rows))
        if metric == "precomputed":
            return NeighbourIndex(rows.matrix, metric, {}, rows)
        if "p" in params and power is not None:
            warn("metric_params has a p of its own, so the parameter p is ignored.", SyntaxWarning)
        power = params.pop("p", power)
        if metric in ("minkowski", "p"):
            if not (power is None or power > 0):
                raise ValueError(f"The minkowski metric needs p above 0; it is {power}.")
            params["p"] = power
        metric, params = simplest_form(metric, params)
        check_sparse_metric(rows, metric, ValueError)
        index = NeighbourIndex(rows.matrix, metric, with_estimates(rows, metric, params), rows)
        index.check_range(rows, fitted=True)
        return index

    def _index_of_flags(self, X: Data) -> NeighbourIndex | None:
        """Return an index that spares an array of booleans or integers its float64 copy, if the metric allows."""
        if not is_integer_table(X) or self.metric_params or not reads_as_flags(self.metric, X):
            return None
        _warn_of_flags(X, self.metric)
        validate_data(self, X, skip_check_array=True)
        return NeighbourIndex(X, self.metric, {})

    def _with_pruning(self, index: NeighbourIndex) -> NeighbourIndex:
        """Let the index rely on the triangle inequality just where scikit-learn's ball tree does."""
        narrow = self.algorithm == "auto" and index.matrix.shape[1] <= WIDEST_FOR_BALLS
        index.may_prune = (narrow or self.algorithm == "ball_tree") and not issparse(index.matrix)
        return index

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if index := state.get("_index"):
            state["_index"] = index.matrix, index.metric, index.params
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_index" in state:
            self._index = self._with_pruning(NeighbourIndex(*state["_index"]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags
