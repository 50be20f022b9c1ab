"""The one-class support vector machine."""

from covey.svm._one_class import OneClassSVM

__all__ = ["OneClassSVM"]
