"""Runs scikit-learn's own tests, where they are installed, against covey.

    python ci/sklearn_tests.py [pytest options]

covey's names replace scikit-learn's before its tests import them. The class of each error and
warning is checked, and its wording is not.
"""

import importlib
import os
import pkgutil
import sys
from pathlib import Path

import pytest
import sklearn
from packaging.version import Version

import covey

PRIVATE_FUNCTION = "calls only scikit-learn's private functions"
PRIVATE_MEMBER = "reads a private attribute or method of the estimator"
WORDING = "searches verbose output for its wording (docs/differences.md)"

# Each test module, with its exclusions and their reasons.
MODULES = {
    "cluster/tests/test_k_means.py": {
        "test_euclidean_distance": PRIVATE_FUNCTION,
        "test_inertia": PRIVATE_FUNCTION,
        "test_is_same_clustering": PRIVATE_FUNCTION,
        "test_minibatch_reassign": PRIVATE_FUNCTION,
        "test_minibatch_update_consistency": PRIVATE_FUNCTION,
        "test_relocate_empty_clusters": PRIVATE_FUNCTION,
        "test_kmeans_init_auto_with_initial_centroids": PRIVATE_MEMBER,
        "test_minibatch_kmeans_init_size": PRIVATE_MEMBER,
        "test_n_init_auto": PRIVATE_MEMBER,
        "test_sample_weight_init": PRIVATE_MEMBER,
        "test_sample_weight_zero": PRIVATE_MEMBER,
        "test_kmeans_verbose": WORDING,
        "test_minibatch_declared_convergence": WORDING,
    },
    "metrics/cluster/tests/test_unsupervised.py": {"test_silhouette_reduce": PRIVATE_FUNCTION},
    "metrics/cluster/tests/test_common.py": {},
}

if Version(sklearn.__version__).release >= (1, 10):
    MODULES["cluster/tests/test_k_means.py"] |= {
        "test_kmeans_blas_limited_in_openmp_loop": "replaces one of scikit-learn's private functions",
        "test_kmeans_plusplus_sparse_int64_indices": "expects 64-bit indices to be refused (docs/differences.md)",
        "test_kmeans_tol_scaled_by_mean_feature_variance": PRIVATE_MEMBER,
    }

ROOT = Path(sklearn.__file__).parent


def put_covey_in_place():
    """Replace each name in its public module and in the module that defines it."""
    for package in pkgutil.iter_modules(covey.__path__):
        if package.name.startswith("_"):
            continue
        ours, theirs = (importlib.import_module(f"{top}.{package.name}") for top in ("covey", "sklearn"))
        for name in set(ours.__all__) & set(theirs.__all__):
            original = getattr(theirs, name)
            for module_name, module in list(sys.modules.items()):
                if module_name.startswith(theirs.__name__) and vars(module).get(name) is original:
                    setattr(module, name, getattr(ours, name))


def ignoring_wording(expectation):
    return lambda *args, match=None, **kwargs: expectation(*args, **kwargs)


class Plugin:
    def pytest_sessionstart(self):
        put_covey_in_place()
        pytest.raises, pytest.warns = ignoring_wording(pytest.raises), ignoring_wording(pytest.warns)

    def pytest_collection_modifyitems(self, items):
        unused = {(module, name) for module, excluded in MODULES.items() for name in excluded}
        for item in items:
            module = item.path.relative_to(ROOT).as_posix()
            if reason := MODULES[module].get(item.originalname):
                item.add_marker(pytest.mark.skip(reason=reason))
                unused.discard((module, item.originalname))
        if unused:
            raise pytest.UsageError(f"These exclusions name no test: {sorted(unused)}")
        for module in {item.module for item in items}:
            if not any(getattr(value, "__module__", "").startswith("covey") for value in vars(module).values()):
                raise pytest.UsageError(f"{module.__name__} uses nothing of covey's.")


if __name__ == "__main__":
    # An empty configuration, or covey's own would apply to an environment inside the checkout.
    options = [
        "-q",
        "-c",
        os.devnull,
        "--disable-warnings",
        "-p",
        "no:cacheprovider",
        "--rootdir",
        str(ROOT),
        *sys.argv[1:],
    ]
    sys.exit(pytest.main([*options, *(str(ROOT / module) for module in MODULES)], plugins=[Plugin()]))
