"""Gaussian mixtures."""

from covey.mixture._bayesian import BayesianGaussianMixture
from covey.mixture._gaussian import GaussianMixture

__all__ = ["BayesianGaussianMixture", "GaussianMixture"]
