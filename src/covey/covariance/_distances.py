"""Precisions and Mahalanobis distances that do not depend on the columns' units."""

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._linalg._cholesky import factors_of_covariances, factors_of_precisions, precisions_of_factors
from covey._linalg._gaussians import GaussianSet
from covey._linalg.eigen import dense_eigenpairs

_SINGULAR = 1e-13  # an eigenvalue of a correlation matrix, as a share of the greatest


def invert(covariance: Floats) -> tuple[Floats, bool]:
    """Return the precision, which ignores directions without variance, and whether there are none."""
    variances = covariance.diagonal()
    factor, singular = factors_of_covariances(covariance)
    precision = precisions_of_factors(factor)
    if singular < 0 and (precision.diagonal() * variances).max() * len(variances) < 1 / _SINGULAR:
        return precision, True
    scales = np.divide(1, np.sqrt(variances), out=np.zeros(len(variances)), where=variances > 0)
    values, vectors, _ = dense_eigenpairs(covariance * scales * scales[:, None], len(variances))
    kept = np.abs(values) > _SINGULAR * np.abs(values).max()
    axes = vectors[kept] * scales
    return axes.T / values[kept] @ axes, bool(kept.all())


def whitened_squares(rows: Rows, location: Floats, factor: Floats) -> Floats:
    """Return the squared length of each row, less `location`, times a lower triangular factor."""
    return GaussianSet(location[None], factor[None], np.zeros(1), np.ones(1)).first_line(rows)


def squared_distances(rows: Rows, location: Floats, precision: Floats) -> Floats:
    if 32 * rows.n < rows.d:  # too few to pay for a factor
        gaps = rows.matrix - location
        return np.einsum("ij,ij->i", np.einsum("ij,jk", gaps, precision), gaps).clip(0)
    return whitened_squares(rows, location, factors_of_precisions(precision))
