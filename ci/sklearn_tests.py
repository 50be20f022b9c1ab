"""Runs scikit-learn's own tests, where they are installed, against covey.

    python ci/sklearn_tests.py [pytest options]

covey's names replace scikit-learn's before its tests import them. The class of each error and
warning is checked, and its wording is not.
"""

import os
import sys
from pathlib import Path
from types import ModuleType

import pytest
import sklearn
from packaging.version import Version

from covey._switching.patch import counterparts

PRIVATE_FUNCTION = "calls only scikit-learn's private functions"
PRIVATE_MEMBER = "reads a private attribute or method of the estimator"
PRIVATE_PATCH = "replaces one of scikit-learn's private functions"
ANY_ALGORITHM = "expects an `algorithm` to be refused for some metric or input (docs/differences.md)"
NO_AMG = "expects eigen_solver='amg' to need pyamg (docs/differences.md)"
WORDING = "searches a message or verbose output for its wording (docs/differences.md)"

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
    "cluster/tests/test_dbscan.py": {},
    "cluster/tests/test_hdbscan.py": {
        "test_hdbscan_algorithms": ANY_ALGORITHM,
        "test_hdbscan_cosine_metric_invalid_algorithm": ANY_ALGORITHM,
        "test_hdbscan_sparse": ANY_ALGORITHM,
        "test_hdbscan_tree_invalid_metric": ANY_ALGORITHM,
        "test_hdbscan_default_copy_warning": "expects a warning about `copy` (docs/differences.md)",
        "test_labelling_distinct": PRIVATE_MEMBER,
    },
    "cluster/tests/test_hierarchical.py": {},
    "cluster/tests/test_birch.py": {"test_n_samples_leaves_roots": PRIVATE_MEMBER},
    "cluster/tests/test_mean_shift.py": {},
    "cluster/tests/test_affinity_propagation.py": {
        "test_affinity_propagation_no_copy": "expects its input to be overwritten (docs/differences.md)",
    },
    "cluster/tests/test_spectral.py": {
        "test_spectral_clustering_with_arpack_amg_solvers": NO_AMG,
        "test_verbose": WORDING,
    },
    "manifold/tests/test_spectral_embedding.py": {
        "test_error_pyamg_not_available": NO_AMG,
        "test_spectral_eigen_tol_auto": PRIVATE_PATCH,
    },
    "decomposition/tests/test_pca.py": {},
    "decomposition/tests/test_kernel_pca.py": {
        "test_kernel_pca_precomputed_non_symmetric": "expects equal bits from a kernel and from its centred copy",
    },
    "manifold/tests/test_t_sne.py": {
        "test_accessible_kl_divergence": WORDING,
        "test_bh_match_exact": PRIVATE_MEMBER,
        "test_min_grad_norm": WORDING,
        "test_n_iter_without_progress": WORDING,
        "test_tsne_with_different_distance_metrics": "expects cosines to be rounded to float32 (docs/differences.md)",
        "test_tsne_with_mahalanobis_distance": ANY_ALGORITHM,
        "test_verbose": WORDING,
    },
    "manifold/tests/test_locally_linear.py": {"test_singular_matrix": "expects ARPACK to fail (docs/differences.md)"},
    "manifold/tests/test_isomap.py": {},
    "manifold/tests/test_classical_mds.py": {},
    "neighbors/tests/test_lof.py": {
        "test_lof": PRIVATE_MEMBER,
        "test_lof_duplicate_samples": "expects huge factors, and a warning of them (docs/differences.md)",
        "test_lof_precomputed": PRIVATE_MEMBER,
        "test_novelty_errors": WORDING,
    },
    "neighbors/tests/test_neighbors.py": {
        "test_auto_algorithm": PRIVATE_MEMBER,
        "test_k_and_radius_neighbors_duplicates": "expects another order among ties (docs/differences.md)",
        "test_neighbors_metrics": ANY_ALGORITHM,
        "test_precomputed_sparse_invalid": "expects a graph without a diagonal to be refused (docs/differences.md)",
        "test_unsupervised_inputs": "hands the model to scikit-learn's classifiers, which read private members",
    },
    "neighbors/tests/test_neighbors_pipeline.py": {},
    "mixture/tests/test_gaussian_mixture.py": {
        "test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters": PRIVATE_PATCH,
        "test_gaussian_mixture_precisions_init": PRIVATE_MEMBER,
        "test_gaussian_mixture_setting_best_params": "expects a collapsed component to pass (docs/differences.md)",
    },
    "mixture/tests/test_bayesian_mixture.py": {"test_compare_covar_type": PRIVATE_MEMBER},
    "mixture/tests/test_mixture.py": {},
    "ensemble/tests/test_iforest.py": {
        "test_iforest_chunks_works1": PRIVATE_PATCH,
        "test_iforest_chunks_works2": PRIVATE_PATCH,
        "test_max_samples_consistency": PRIVATE_MEMBER,
    },
    "semi_supervised/tests/test_label_propagation.py": {
        "test_label_propagation_build_graph_normalized": PRIVATE_MEMBER,
        "test_label_propagation_closed_form": PRIVATE_MEMBER,
        "test_label_spreading_closed_form": PRIVATE_MEMBER,
    },
    "semi_supervised/tests/test_self_training.py": {"test_verbose": WORDING, "test_verbose_k_best": WORDING},
    "svm/tests/test_svm.py": {},
    "svm/tests/test_sparse.py": {},
    "covariance/tests/test_robust_covariance.py": {
        "test_mcd_increasing_det_warning": "expects a warning of lost precision (docs/differences.md)",
    },
    "covariance/tests/test_elliptic_envelope.py": {},
    "metrics/cluster/tests/test_unsupervised.py": {"test_silhouette_reduce": PRIVATE_FUNCTION},
    "metrics/cluster/tests/test_common.py": {},
}

if Version(sklearn.__version__).release >= (1, 10):
    MODULES["cluster/tests/test_k_means.py"] |= {
        "test_kmeans_blas_limited_in_openmp_loop": PRIVATE_PATCH,
        "test_kmeans_plusplus_sparse_int64_indices": "expects 64-bit indices to be refused (docs/differences.md)",
        "test_kmeans_tol_scaled_by_mean_feature_variance": PRIVATE_MEMBER,
    }

ROOT = Path(sklearn.__file__).parent


def put_covey_in_place():
    """Replace each name as `patch_sklearn` does, and also in the private modules of its package."""
    for name, (theirs, ours) in counterparts().items():
        package = ours.__module__.replace("covey", "sklearn")
        for path, module in list(sys.modules.items()):
            if path.startswith(package) and vars(module).get(name) is theirs:
                setattr(module, name, ours)


def is_coveys(value):
    """Whether this is one of covey's names, or a module that holds one."""
    members = vars(value).values() if isinstance(value, ModuleType) else [value]
    return any(str(getattr(member, "__module__", "")).startswith("covey") for member in members)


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
            if not any(is_coveys(value) for value in vars(module).values()):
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
