"""Unsupervised learning with scikit-learn's interface and answers, several times faster."""

from covey._config import __version__, show_config
from covey._switching.compare import Comparison, compare
from covey._switching.patch import load_ipython_extension as load_ipython_extension
from covey._switching.patch import patch_sklearn, unpatch_sklearn
from covey._switching.patch import unload_ipython_extension as unload_ipython_extension

__all__ = ["Comparison", "__version__", "compare", "patch_sklearn", "show_config", "unpatch_sklearn"]
