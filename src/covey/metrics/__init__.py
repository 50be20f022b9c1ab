"""Measures of a clustering's quality."""

from covey.metrics._silhouette import silhouette_samples, silhouette_score

__all__ = ["silhouette_samples", "silhouette_score"]
