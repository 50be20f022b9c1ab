"""Rescaling or shifting the rows changes only what it must."""

import numpy as np
import pytest
from helpers import blobs
from listed import EVERY_ESTIMATOR, few_labels, outputs
from sklearn.base import clone

from covey.anomaly import ReconstructionDetector
from covey.cluster import AgglomerativeClustering, MeanShift, SpectralClustering
from covey.decomposition import PCA, KernelPCA
from covey.manifold import TSNE, LocallyLinearEmbedding, SpectralEmbedding
from covey.svm import OneClassSVM

# On this grid, the shifts and scales below round nothing.
X = np.round(blobs(160, 4) * 2**16) / 2**16
SHIFT = np.array([2.0**31, -(2.0**24), 0, 2.0**10])

# The power of the rows' unit in each parameter that has one.
POWERS = {"eps": 1, "radius": 1, "threshold": 1, "bandwidth": 1, "reg_covar": 2, "gamma": -2}

# Polynomial kernels, gamma="scale" and a whitened PCA's density depend on the origin or the unit by definition.
MODELS = EVERY_ESTIMATOR | {
    "SpectralClustering": SpectralClustering(3, gamma=0.1, n_init=2, random_state=0),
    "SpectralEmbedding-rbf": SpectralEmbedding(affinity="rbf", gamma=0.1),
    "KernelPCA": KernelPCA(2, kernel="rbf", gamma=0.1),
    "KernelPCA-linear": KernelPCA(2),
    "OneClassSVM": OneClassSVM(nu=0.1, gamma=0.1),
    "PCA-randomized": PCA(2, svd_solver="randomized", random_state=0),
    "ReconstructionDetector": ReconstructionDetector(),
    "AgglomerativeClustering-complete": AgglomerativeClustering(4, linkage="complete"),
    "LocallyLinearEmbedding-ltsa": LocallyLinearEmbedding(n_neighbors=50, method="ltsa"),
    "MeanShift-estimated": MeanShift(),
    "TSNE-exact": TSNE(perplexity=8, max_iter=250, method="exact", init="random", random_state=0),
}


def answer(estimator, X, unit=1):
    """What the estimator says about X, once X and its parameters are in that unit."""
    model = clone(estimator)
    for path, value in model.get_params().items():
        power = POWERS.get(path.rpartition("__")[2])
        if power and isinstance(value, (int, float)) and not is_unitless(model, path):
            with np.errstate(over="ignore"):
                model.set_params(**{path: value * np.float64(unit) ** power})
    model.fit(X * unit, few_labels(X))
    return [np.asarray(part) for part in outputs(model, X * unit, inner_models=False)]


def is_unitless(model, path):
    return getattr(model, "metric", "") == "cosine" or (path == "threshold" and hasattr(model, "estimator"))


def agree(ours, expected, like, rtol):
    return np.allclose(ours, expected, rtol=0, atol=rtol * np.abs(like[np.isfinite(like)]).max(initial=0))


def is_rescaled(ours, plain, unit):
    """Whether it is a length, an area, the inverse of either, a pure number, or the logarithm of one of those."""
    if plain.dtype.kind != "f":
        return np.array_equal(ours, plain)
    if plain.shape == (len(X) - 1, 4) and np.array_equal(ours[:, [0, 1, 3]], plain[:, [0, 1, 3]]):
        return is_rescaled(ours[:, 2], plain[:, 2], unit)  # the heights in a table of merges
    with np.errstate(all="ignore"):
        if any(agree(ours / np.float64(unit) ** power, plain, plain, 1e-8) for power in range(-2, 3)):
            return True
    power = np.round(np.median(ours - plain) / np.log(unit))
    return agree(ours, plain + power * np.log(unit), ours, 1e-8)


def is_shifted(ours, plain):
    """A centre near 2^31 is itself rounded by 2e-7, and all that follows from it is a few times that off."""
    if plain.dtype.kind != "f":
        return np.array_equal(ours, plain)
    places = plain.shape[-1:] == SHIFT.shape
    return agree(ours, plain, plain, 1e-5) or (places and agree(ours - SHIFT, plain, plain, 1e-5))


def failures(test, ours, plain, *args):
    return [i for i, pair in enumerate(zip(ours, plain, strict=True)) if not test(*pair, *args)]


@pytest.mark.parametrize("name", MODELS)
def test_a_change_of_unit(name):
    plain = answer(MODELS[name], X)
    for unit in 2.0**-400, 2.0**-30, 2.0**40, 2.0**400:
        assert not failures(is_rescaled, answer(MODELS[name], X, unit), plain, unit)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("unit", [2.0**-996, 2.0**996], ids=["1e-300", "1e300"])
def test_a_unit_at_the_edge_of_float64_is_refused_or_changes_nothing(name, unit):
    try:
        wrong = failures(is_rescaled, answer(MODELS[name], X, unit), answer(MODELS[name], X), unit)
    except ValueError as error:
        wrong = not any(cause in str(error) for cause in ("Rescale", *(f"{each}'" for each in POWERS)))
    assert not wrong


@pytest.mark.parametrize("name", [name for name in MODELS if "cosine" not in name])
def test_a_change_of_origin(name):
    assert not failures(is_shifted, answer(MODELS[name], X + SHIFT), answer(MODELS[name], X))
