"""Outlier detectors built on a density, a transformer or a set of centres."""

from covey.anomaly._centroid import CentroidDetector
from covey.anomaly._density import DensityDetector
from covey.anomaly._reconstruction import ReconstructionDetector

__all__ = ["CentroidDetector", "DensityDetector", "ReconstructionDetector"]
