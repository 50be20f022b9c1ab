"""Learning from a few labels and many rows."""

from covey.semi_supervised._active import ActiveLearner
from covey.semi_supervised._cluster_labeler import ClusterLabeler
from covey.semi_supervised._propagation import LabelPropagation, LabelSpreading
from covey.semi_supervised._self_training import SelfTrainingClassifier

__all__ = ["ActiveLearner", "ClusterLabeler", "LabelPropagation", "LabelSpreading", "SelfTrainingClassifier"]
