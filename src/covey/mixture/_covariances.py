"""What differs between the four covariance types. A `cholesky` has the form of `precisions_cholesky_`."""

import math
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from covey._core.arrays import Data, Floats
from covey._linalg._cholesky import (
    factors_of_covariances,
    factors_of_precisions,
    is_upper_triangular,
    precisions_of_factors,
)
from covey._linalg._gaussians import GaussianSet

MATRICES = ("full", "tied")

_LOG2_E = 1 / math.log(2)
_RESOLUTION = 2.0**-47  # a spread this far below its mean is rounding


def covariance_shape(kind: str, k: Any, d: Any) -> tuple[Any, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


def given_array(value: Data, name: str, shape: tuple[int, ...]) -> Floats:
    """Return a parameter as a new float64 array, which must be finite and of this shape."""
    if np.shape(value) != shape:
        raise ValueError(f"{name} has shape {np.shape(value)}, and must have shape {shape}.")
    return check_array(value, dtype=np.float64, ensure_2d=False, allow_nd=True, copy=True, input_name=name)


def check_positive_definite(values: Floats, kind: str, name: str) -> None:
    if kind not in MATRICES:
        if (values <= 0).any():
            raise ValueError(f"{name} must be positive; it contains {values.min()}.")
    elif not np.allclose(values, values.swapaxes(-1, -2)) or factors_of_covariances(values)[1] >= 0:
        raise ValueError(f"{name} must be symmetric and positive definite.")


def cholesky_of_covariances(covariances: Floats, kind: str, means: Floats, reg_covar: float) -> Floats:
    """Raises if a component has collapsed. With `reg_covar`, none has, whatever rounding makes of it."""
    factors, singular = factors_of_covariances(covariances) if kind in MATRICES else (None, -1)
    if reg_covar == 0:
        variances = covariances.diagonal(0, -1, -2) if kind in MATRICES else covariances.reshape(len(means), -1)
        flat = np.argwhere(variances <= (_RESOLUTION * means) ** 2)
        if len(flat):
            raise _collapsed(kind, flat[0, 0], f"do not vary in column {flat[0, 1]}")
        if singular >= 0:
            raise _collapsed(kind, singular, "are too few, or have columns that depend on one another")
    return 1 / np.sqrt(covariances) if factors is None else factors.swapaxes(-1, -2)


def _collapsed(kind: str, component: int, cause: str) -> ValueError:
    owner = "The shared covariance" if kind == "tied" else f"Component {component}"
    return ValueError(
        f"{owner} has collapsed: the rows that it covers {cause}, so its covariance has no inverse. "
        "Raise reg_covar above 0, or ask for fewer components."
    )


def cholesky_of_precisions(precisions: Floats, kind: str) -> Floats:
    return factors_of_precisions(precisions).swapaxes(-1, -2) if kind in MATRICES else np.sqrt(precisions)


def precisions_of_cholesky(cholesky: Floats, kind: str) -> Floats:
    return precisions_of_factors(cholesky.swapaxes(-1, -2)) if kind in MATRICES else cholesky**2


def inverses(values: Floats, kind: str) -> Floats:
    return precisions_of_factors(factors_of_covariances(values)[0]) if kind in MATRICES else 1 / values


def log_determinants(cholesky: Floats, kind: str, d: int) -> Floats:
    """Those of the factors: half of those of the precisions."""
    if kind == "spherical":
        return d * np.log(cholesky)
    return np.log(cholesky.diagonal(0, -1, -2) if kind in MATRICES else cholesky).sum(axis=-1)


def gaussian_set(means: Floats, cholesky: Floats, kind: str, log_weights: Floats) -> GaussianSet:
    """Return the weighted Gaussians, whose lines are their log densities to base 2."""
    k, d = means.shape
    offsets = (log_weights + log_determinants(cholesky, kind, d) - d / 2 * math.log(2 * math.pi)) * _LOG2_E
    scales = np.full(k, -_LOG2_E / 2)
    if kind == "spherical":
        return GaussianSet(means, None, offsets, scales * cholesky**2)
    return GaussianSet(
        means, cholesky if kind == "diag" else cholesky.reshape(-1, d, d).swapaxes(1, 2), offsets, scales
    )


def upper_triangular(cholesky: Floats, kind: str) -> Floats:
    """Return factors of the same precisions that are upper triangular. Users assign lower triangular ones too."""
    if kind not in MATRICES:
        return cholesky
    d = cholesky.shape[-1]
    if is_upper_triangular(np.ascontiguousarray(cholesky).reshape(-1, d, d)):
        return cholesky
    return cholesky_of_precisions(cholesky @ cholesky.swapaxes(-1, -2), kind)
