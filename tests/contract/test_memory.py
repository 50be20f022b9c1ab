"""Memory grows linearly, and memory maps are used where they lie."""

import numpy as np
import pytest
from helpers import assert_identical, blobs, if_thorough, peak_bytes
from listed import MOST_ROWS, NAMES, answer, fitted_attributes, having
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from covey.cluster import Birch, KMeans, MiniBatchKMeans
from covey.decomposition import PCA
from covey.ensemble import IsolationForest
from covey.mixture import GaussianMixture


@pytest.fixture(autouse=True)
def _two_threads():
    """Each thread has some working memory of its own."""
    with threadpool_limits(2, user_api="openmp"):
        yield


@pytest.mark.parametrize("name", [name for name in NAMES if name not in MOST_ROWS])
def test_memory_is_linear_in_the_rows(name):
    small, large = blobs(4000, 5), blobs(16_000, 5)
    with threadpool_limits(1, user_api="openmp"):  # or only the large call might use two
        assert peak_bytes(lambda: answer(name, large)) < 4.5 * peak_bytes(lambda: answer(name, small))


@pytest.mark.parametrize("estimator", having("leaf_size").values())
@pytest.mark.parametrize("rank", [5, 600])
def test_a_search_reads_a_wide_memory_map_where_it_lies(estimator, rank, tmp_path):
    X = blobs(2500, rank) @ np.random.default_rng(0).normal(size=(rank, 1600)).astype(np.float32)
    np.save(tmp_path / "X.npy", X)
    mapped, model = np.load(tmp_path / "X.npy", mmap_mode="r"), clone(estimator)
    if hasattr(model, "eps"):
        model.set_params(min_samples=2000)  # `components_` is a copy of the core rows
    assert peak_bytes(lambda: model.fit(mapped)) < X.nbytes / 2
    assert_identical(fitted_attributes(model).values(), fitted_attributes(clone(model).fit(X)).values())


@pytest.mark.parametrize("estimator", having("n_clusters", "score").values())
@pytest.mark.parametrize(("d", "order"), [if_thorough(40, "C"), (40, "F"), (260, "C")])
def test_a_read_only_memory_map_is_not_copied(estimator, d, order, tmp_path):
    X = blobs(4_000_000 // d, d)
    np.save(tmp_path / "X.npy", np.asarray(X, order=order))
    mapped, model = np.load(tmp_path / "X.npy", mmap_mode="r"), clone(estimator)
    if "batch_size" in model.get_params():
        model.set_params(batch_size=256)
    assert peak_bytes(lambda: model.fit(mapped).predict(mapped)) < X.nbytes / 4
    assert_identical(fitted_attributes(model).values(), fitted_attributes(clone(model).fit(X)).values())


@pytest.mark.parametrize(
    "estimator",
    [
        KMeans(8, max_iter=3),
        MiniBatchKMeans(8, max_iter=1),
        GaussianMixture(3, covariance_type="diag", tol=99),
        PCA(4),
        PCA(4, svd_solver="full"),
        Birch(threshold=20),
        IsolationForest(contamination=0.1),
    ],
    ids=repr,
)
def test_a_fit_of_a_memory_map_allocates_under_a_quarter_of_it(estimator, tmp_path):
    np.save(tmp_path / "X.npy", np.tile(blobs(10_000, 100), (8, 1)))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert peak_bytes(lambda: clone(estimator).fit(mapped)) < mapped.nbytes / 4


def test_pca_sketches_a_wide_memory_map_where_it_lies(tmp_path):
    np.save(tmp_path / "X.npy", blobs(6000, 1200))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert peak_bytes(lambda: PCA(4).fit(mapped)) < mapped.nbytes / 4
