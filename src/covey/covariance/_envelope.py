"""Outliers as the rows beyond a robust ellipsoid."""

from typing import ClassVar

import numpy as np
from sklearn.utils.validation import column_or_1d

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._core.base import public
from covey._core.outliers import CONTAMINATION, Detector, offset_for
from covey._core.params import Constraint
from covey._core.random import Seed
from covey._core.validation import check_weights
from covey.covariance._min_cov_det import MinCovDet


@public
class EllipticEnvelope(Detector, MinCovDet):
    """Find outliers by their Mahalanobis distance under `MinCovDet`. It suits rows that form one cloud.

    Parameters
    ----------
    store_precision, assume_centered, support_fraction
        As in `MinCovDet`.
    contamination : float, default=0.1
        The share of the training rows, up to 0.5, that count as outliers.
    random_state : int, RandomState or None, default=None
        The source of the search's starts.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an outlier. The other attributes are those of `MinCovDet`.

    Examples
    --------
    >>> import numpy as np
    >>> from covey.covariance import EllipticEnvelope
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> EllipticEnvelope(random_state=0).fit(X).predict([[0, 0], [6, 6]]).tolist()
    [1, -1]
    """

    _constraints: ClassVar[dict[str, Constraint]] = MinCovDet._constraints | {"contamination": CONTAMINATION}

    def __init__(
        self,
        *,
        store_precision: bool = True,
        assume_centered: bool = False,
        support_fraction: float | None = None,
        contamination: float = 0.1,
        random_state: Seed = None,
    ) -> None:
        self.store_precision = store_precision
        self.assume_centered = assume_centered
        self.support_fraction = support_fraction
        self.contamination = contamination
        self.random_state = random_state

    def _fit(self, rows: Rows) -> None:
        super()._fit(rows)
        self.offset_ = offset_for(-self.dist_, self.contamination)

    def score_samples(self, X: Data) -> Floats:
        """Return minus the squared Mahalanobis distance of each row."""
        return -self.mahalanobis(X)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:  # type: ignore[override]
        """Return the share of the rows for which `predict` gives their label in `y`."""
        verdicts, labels = self.predict(X), column_or_1d(y)
        if len(labels) != len(verdicts):
            raise ValueError(f"y has {len(labels)} labels, but X has {len(verdicts)} rows.")
        return float(
            np.average(verdicts == labels, weights=check_weights(sample_weight, len(labels), allow_negative=True))
        )
