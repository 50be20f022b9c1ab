"""Unsupervised learning with scikit-learn's interface and answers, several times faster."""

from covey._config import __version__, show_config

__all__ = ["__version__", "show_config"]
