"""Spectral clustering."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.linalg
from numpy.random import RandomState
from scipy.sparse import csc_array
from sklearn.base import ClusterMixin

from covey._core._pool import JobLimit
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import Estimator, fit_method, public, warn
from covey._core.params import (
    ARRAY_LIKE,
    CALLABLE,
    DICT,
    N_JOBS,
    NONE,
    VERBOSE,
    Constraint,
    check_params,
    integer,
    interval,
    one_of,
    real,
)
from covey._core.progress import begin_fit
from covey._core.random import Seed, random_stream
from covey._core.validation import check_enough_rows, check_rows
from covey._spatial.kernels import KERNELS, NamedKernel
from covey.cluster._kmeans import KMeans
from covey.manifold._affinities import kernel_affinities, neighbour_affinities
from covey.manifold._laplacian import embed_graph
from covey.manifold._spectral_embedding import SOLVER_CONSTRAINTS, residual_for

_GIVEN = ("precomputed", "precomputed_nearest_neighbors")
_MOST_ROTATIONS = 21


@public
class SpectralClustering(ClusterMixin, Estimator):
    """Cut a graph of affinities where it is thin, by clustering its spectral embedding.

    Parameters
    ----------
    n_clusters : int, default=8
        How many clusters to make.
    eigen_solver : {"arpack", "lobpcg", "amg"} or None, default=None
        Changes only the random draws, as it does in scikit-learn: covey picks its method by the graph.
    n_components : int or None, default=None
        The eigenvectors to use. None is `n_clusters`.
    random_state : int, RandomState or None, default=None
        The source of the starts of "kmeans" and "discretize".
    n_init : int, default=10
        The starts of k-means.
    gamma : float, default=1.0
        The factor in the kernels "rbf", "laplacian", "poly", "sigmoid" and "chi2".
    affinity : str or callable, default="rbf"
        One of those kernels, "linear", "cosine" or "additive_chi2"; "nearest_neighbors"; "precomputed";
        "precomputed_nearest_neighbors", which takes them from distances in X; or a function of two rows.
    n_neighbors : int, default=10
        The neighbours of a row, itself among them.
    eigen_tol : float or "auto", default="auto"
        The residual at which an eigenvector is accepted, from 1e-9, which is "auto", to 1e-6.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}, default="kmeans"
        How the embedding becomes labels: by k-means, by rotating it towards the axes (Yu and Shi), or by
        pivoted QR (Damle, Minden and Ying), which needs no random start.
    degree, coef0 : float, default=3 and 1
        The power in "poly", and what it and "sigmoid" add.
    kernel_params : dict or None, default=None
        Further arguments for a callable.
    n_jobs : int or None, default=None
        The most threads for building the graph and for k-means. None is all cores.
    verbose : bool, default=False
        Whether to print the progress of labelling.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster.
    affinity_matrix_ : ndarray or sparse matrix of shape (n_samples, n_samples)
        The graph.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.cluster import SpectralClustering
    >>> SpectralClustering(2, assign_labels="cluster_qr").fit_predict([[0], [1], [2], [5], [6]]).tolist()
    [1, 1, 1, 0, 0]
    """

    _constraints: ClassVar[dict[str, Constraint]] = SOLVER_CONSTRAINTS | {
        "n_clusters": integer(1),
        "n_components": integer(1) | NONE,
        "n_init": integer(1),
        "gamma": real(0),
        "affinity": one_of(*KERNELS, "nearest_neighbors", *_GIVEN) | CALLABLE,
        "n_neighbors": integer(1),
        "assign_labels": one_of("kmeans", "discretize", "cluster_qr"),
        "degree": real(0),
        "coef0": interval(-math.inf, math.inf, "neither"),
        "kernel_params": DICT | NONE,
        "n_jobs": N_JOBS,
        "verbose": VERBOSE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Seed = None,
        n_init: int = 10,
        gamma: float = 1.0,
        affinity: str | Callable[..., float] = "rbf",
        n_neighbors: int = 10,
        eigen_tol: str | float = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the clusters of X, which holds rows or what `affinity` says. `y` is not used."""
        with JobLimit(self.n_jobs), random_stream(self.random_state) as stream:
            rows = check_rows(X, self, reset=True)
            check_enough_rows(rows, max(2, self.n_clusters), f"n_clusters={self.n_clusters}")
            if rows.n == rows.d and self.affinity not in _GIVEN:
                warn(
                    "X is square, and is taken as rows. If it holds affinities, set affinity='precomputed'.",
                    UserWarning,
                )
            task = begin_fit(self, X, y, None)
            self.affinity_matrix_ = self._graph(rows)
            vectors = embed_graph(
                self.affinity_matrix_,
                self.n_components or self.n_clusters,
                normed=True,
                tol=residual_for(self.eigen_tol, 1e-9),
                solver=self.eigen_solver,
                stream=stream,
                own=self.affinity != "precomputed",
            )
            self.labels_ = self._labels(vectors, stream)
        task.end(dict)
        return self

    def _graph(self, rows: Rows) -> Data:
        if callable(self.affinity):
            return kernel_affinities(rows, NamedKernel(self.affinity, params=self.kernel_params))
        if self.affinity == "precomputed":
            return rows.matrix.astype(np.float64, copy=False)
        if self.affinity in KERNELS:
            return kernel_affinities(rows, NamedKernel(self.affinity, self.gamma, self.degree, self.coef0))
        return neighbour_affinities(rows, self.n_neighbors, self.affinity in _GIVEN)

    def _labels(self, vectors: Floats, stream: RandomState) -> Any:
        if self.verbose:
            print(f"Labelling the embedding by {self.assign_labels}")
        if self.assign_labels != "kmeans":
            return _by_rotation(vectors, stream) if self.assign_labels == "discretize" else _by_pivots(vectors)
        vectors = vectors * 2.0 ** -math.frexp(np.abs(vectors).max())[1]  # tiny affinities make them huge
        return (
            KMeans(self.n_clusters, n_init=self.n_init, random_state=stream, verbose=self.verbose).fit(vectors).labels_
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.affinity in _GIVEN
        return tags


def _by_pivots(vectors: Floats) -> Indices:
    """Turn the embedding so that the rows which pivoted QR picks lie nearest to the axes."""
    pivots = scipy.linalg.qr(vectors.T, mode="r", pivoting=True)[1][: vectors.shape[1]]
    left, _, right = np.linalg.svd(vectors[pivots].T)
    return np.abs(vectors @ (left @ right)).argmax(axis=1)


def _by_rotation(vectors: Floats, stream: RandomState) -> Indices:
    """Alternately give each row its nearest axis, and turn the axes towards their rows."""
    n, k = vectors.shape
    directions = vectors / np.linalg.norm(vectors, axis=0)
    directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-300)
    axes, overlaps = [directions[stream.randint(n)]], np.zeros(n)
    while len(axes) < k:  # rows that are as near to perpendicular as can be
        overlaps += np.abs(directions @ axes[-1])
        axes.append(directions[overlaps.argmin()])
    rotation, labels = np.transpose(axes), np.full(n, -1)
    for _ in range(_MOST_ROTATIONS):
        before, labels = labels, (directions @ rotation).argmax(axis=1)
        if np.array_equal(before, labels):
            break
        left, _, right = np.linalg.svd(csc_array((np.ones(n), labels, np.arange(n + 1)), (k, n)) @ directions)
        rotation = (left @ right).T
    return labels


@public
def spectral_clustering(
    affinity: Data,
    *,
    n_clusters: int = 8,
    n_components: int | None = None,
    eigen_solver: str | None = None,
    random_state: Seed = None,
    n_init: int = 10,
    eigen_tol: str | float = "auto",
    assign_labels: str = "kmeans",
    verbose: int = False,
) -> Indices:
    """Fit `SpectralClustering`, which describes the parameters, to a matrix of affinities. Return the labels."""
    given = dict(locals())
    check_params("spectral_clustering", {"affinity": ARRAY_LIKE}, given)
    given["affinity"] = "precomputed"
    return SpectralClustering(**given).fit(affinity).labels_
