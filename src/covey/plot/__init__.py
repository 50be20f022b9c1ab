"""Pictures of fitted models, with matplotlib. Each class has `from_estimator(..., ax=None)` and `plot(ax=None)`."""

from covey.plot._curves import ExplainedVarianceDisplay, KDistanceDisplay, SelectionDisplay
from covey.plot._maps import AnomalyDisplay, RegionsDisplay
from covey.plot._mixture import MixtureDisplay
from covey.plot._scatters import DBSCANDisplay, EmbeddingDisplay
from covey.plot._silhouette import SilhouetteDisplay
from covey.plot._trees import CondensedTreeDisplay, DendrogramDisplay

__all__ = [
    "AnomalyDisplay",
    "CondensedTreeDisplay",
    "DBSCANDisplay",
    "DendrogramDisplay",
    "EmbeddingDisplay",
    "ExplainedVarianceDisplay",
    "KDistanceDisplay",
    "MixtureDisplay",
    "RegionsDisplay",
    "SelectionDisplay",
    "SilhouetteDisplay",
]
