"""The isolation forest."""

from covey.ensemble._iforest import IsolationForest

__all__ = ["IsolationForest"]
