"""Covariances that outliers do not sway."""

from covey.covariance._envelope import EllipticEnvelope
from covey.covariance._min_cov_det import MinCovDet

__all__ = ["EllipticEnvelope", "MinCovDet"]
