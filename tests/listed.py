"""Everything public. Whatever is listed here is held to the whole of tests/contract."""

import importlib
import pkgutil
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import pdist, squareform
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier
from sklearn.naive_bayes import GaussianNB
from sklearn.utils import get_tags

import covey
from covey._core.validation import check_rows
from covey.anomaly import CentroidDetector, DensityDetector, ReconstructionDetector
from covey.cluster import (
    DBSCAN,
    HDBSCAN,
    AffinityPropagation,
    AgglomerativeClustering,
    Birch,
    ClusterSimilarity,
    KMeans,
    MeanShift,
    MiniBatchKMeans,
    SpectralClustering,
    affinity_propagation,
    dbscan,
    estimate_bandwidth,
    get_bin_seeds,
    k_means,
    kmeans_plusplus,
    linkage_tree,
    mean_shift,
    spectral_clustering,
    ward_tree,
)
from covey.covariance import EllipticEnvelope, MinCovDet
from covey.decomposition import PCA, KernelPCA
from covey.ensemble import IsolationForest
from covey.manifold import (
    TSNE,
    ClassicalMDS,
    Isomap,
    LocallyLinearEmbedding,
    SpectralEmbedding,
    locally_linear_embedding,
    spectral_embedding,
    trustworthiness,
)
from covey.metrics import silhouette_samples, silhouette_score
from covey.mixture import BayesianGaussianMixture, GaussianMixture
from covey.neighbors import LocalOutlierFactor, NearestNeighbors, kneighbors_graph, radius_neighbors_graph
from covey.selection import k_distances, select_k, suggest_eps
from covey.semi_supervised import (
    ActiveLearner,
    ClusterLabeler,
    LabelPropagation,
    LabelSpreading,
    SelfTrainingClassifier,
)
from covey.svm import OneClassSVM

PACKAGES = [package.name for package in pkgutil.iter_modules(covey.__path__) if package.name[0] != "_"]
MODULES = [importlib.import_module(f"covey.{name}") for name in PACKAGES]
PUBLIC = [getattr(module, name) for module in MODULES for name in module.__all__]


class Shrinker(TransformerMixin, BaseEstimator):
    """A transformer that loses something, and adds no rounding or threads of its own."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X / 2

    def inverse_transform(self, X):
        return X


MIXTURE = {"max_iter": 9, "tol": 0.02, "reg_covar": 1e-3, "random_state": 0}

ESTIMATORS = {
    "KMeans": KMeans(5, n_init=2, max_iter=20, random_state=0),
    "KMeans-many": KMeans(70, max_iter=8, random_state=0, algorithm="elkan"),
    "KMeans-cosine": KMeans(5, max_iter=20, random_state=0, metric="cosine"),
    "MiniBatchKMeans": MiniBatchKMeans(5, n_init=2, max_iter=3, random_state=0),
    "DBSCAN": DBSCAN(2.1),
    "DBSCAN-cosine": DBSCAN(0.03, metric="cosine"),
    "HDBSCAN": HDBSCAN(8, store_centers="centroid"),
    "HDBSCAN-cosine": HDBSCAN(8, metric="cosine"),
    "LocalOutlierFactor": LocalOutlierFactor(novelty=True),
    "NearestNeighbors": NearestNeighbors(radius=0.3),
    "GaussianMixture": GaussianMixture(3, **MIXTURE),
    "GaussianMixture-tied": GaussianMixture(5, covariance_type="tied", **MIXTURE | {"tol": 0}),
    "GaussianMixture-diag": GaussianMixture(9, covariance_type="diag", init_params="k-means++", **MIXTURE),
    "BayesianGaussianMixture": BayesianGaussianMixture(n_components=4, covariance_type="spherical", **MIXTURE),
    "IsolationForest": IsolationForest(n_estimators=6, contamination=0.1, random_state=0),
    "IsolationForest-deep": IsolationForest(n_estimators=3, max_samples=1.0, max_features=0.7, random_state=0),
    "OneClassSVM": OneClassSVM(nu=0.03, cache_size=1),
    "MinCovDet": MinCovDet(support_fraction=0.9, random_state=0),
    "EllipticEnvelope": EllipticEnvelope(random_state=0),
    "DensityDetector": DensityDetector(GaussianMixture(2, covariance_type="diag"), refit=True, random_state=0),
    "ReconstructionDetector": ReconstructionDetector(Shrinker()),
    "CentroidDetector": CentroidDetector(random_state=0),
    "AgglomerativeClustering": AgglomerativeClustering(5, compute_distances=True),
    "AgglomerativeClustering-single": AgglomerativeClustering(5, linkage="single", metric="manhattan"),
    "AgglomerativeClustering-average": AgglomerativeClustering(5, linkage="average"),
    "Birch": Birch(threshold=2.5, branching_factor=9, n_clusters=None),
    "MeanShift": MeanShift(bandwidth=4, cluster_all=False),
    "AffinityPropagation": AffinityPropagation(damping=0.9, max_iter=400, random_state=0),
    "SpectralClustering": SpectralClustering(3, affinity="poly", degree=2, n_init=2, random_state=0),
    "SpectralEmbedding": SpectralEmbedding(affinity="nearest_neighbors", n_neighbors=90),
    "PCA": PCA(1, svd_solver="arpack"),
    "PCA-randomized": PCA(2, whiten=True, svd_solver="randomized", random_state=0),
    "KernelPCA": KernelPCA(2, kernel="poly", degree=2),
    "TSNE": TSNE(perplexity=8, max_iter=250, init="random", random_state=0),
    "LocallyLinearEmbedding": LocallyLinearEmbedding(n_neighbors=50, reg=0.1),
    "Isomap": Isomap(n_neighbors=12),
    "ClassicalMDS": ClassicalMDS(metric="manhattan"),
    "ClusterSimilarity": ClusterSimilarity(4, normalize=True, random_state=0),
    "ClusterLabeler": ClusterLabeler(6, n_init=1, random_state=0),
}

# These need labels, so the shared tests call them as functions.
CLASSIFIERS = {
    "LabelPropagation": LabelPropagation(gamma=1e-7, max_iter=40, tol=1e-30),
    "LabelPropagation-knn": LabelPropagation("knn", n_neighbors=4, max_iter=9),
    "LabelSpreading": LabelSpreading(gamma=1e-7),
}
WRAPPERS = {
    "SelfTrainingClassifier": SelfTrainingClassifier(CLASSIFIERS["LabelSpreading"], max_iter=2),
    "ActiveLearner": ActiveLearner(CLASSIFIERS["LabelSpreading"], np.sign, max_iter=2),
}
EVERY_ESTIMATOR = ESTIMATORS | CLASSIFIERS | WRAPPERS

# Their memory or time is quadratic, so the shared tests give them no more rows than this.
MOST_ROWS = {"AgglomerativeClustering-average": 1200, "Birch": 1200}
MOST_ROWS |= dict.fromkeys(["AffinityPropagation", "SpectralClustering", "SpectralEmbedding", "MeanShift"], 600)
MOST_ROWS |= dict.fromkeys(["affinity_propagation", "spectral_clustering", "spectral_embedding"], 600)
MOST_ROWS |= dict.fromkeys(["mean_shift", "estimate_bandwidth", "linkage_tree"], 600)
MOST_ROWS |= dict.fromkeys(["KernelPCA", "Isomap", "ClassicalMDS", "LabelPropagation", "LabelSpreading"], 600)
MOST_ROWS |= dict.fromkeys(["TSNE", "trustworthiness"], 600)
MOST_ROWS |= dict.fromkeys(["LocallyLinearEmbedding", "locally_linear_embedding"], 300)


def having(*names):
    """The listed estimators that have these parameters or methods."""
    return {key: model for key, model in ESTIMATORS.items() if all(hasattr(model, name) for name in names)}


# The estimator checks fit as few as ten rows.
FOR_ESTIMATOR_CHECKS = [
    KMeans(2, n_init=2, max_iter=5),
    KMeans(2, n_init=2, max_iter=5, metric="cosine"),
    MiniBatchKMeans(2, n_init=2, max_iter=5, batch_size=10),
    DBSCAN(),
    HDBSCAN(),
    LocalOutlierFactor(5),
    LocalOutlierFactor(5, novelty=True),
    NearestNeighbors(),
    GaussianMixture(2, max_iter=5),
    BayesianGaussianMixture(n_components=2, max_iter=5),
    IsolationForest(n_estimators=5),
    OneClassSVM(),
    MinCovDet(),
    EllipticEnvelope(),
    DensityDetector(refit=True),
    ReconstructionDetector(),
    CentroidDetector(),
    AgglomerativeClustering(),
    Birch(n_clusters=2),
    MeanShift(),
    AffinityPropagation(),
    SpectralClustering(2, n_init=2),
    SpectralEmbedding(),
    PCA(),
    KernelPCA(),
    KernelPCA(2, kernel="rbf"),
    TSNE(perplexity=2, max_iter=250),
    LocallyLinearEmbedding(),
    Isomap(),
    ClassicalMDS(),
    ClusterSimilarity(2),
    ClusterLabeler(2, n_init=1),
    LabelPropagation(),
    LabelSpreading("knn", n_neighbors=3),
    SelfTrainingClassifier(GaussianNB()),
    ActiveLearner(GaussianNB(), np.sign),
]


def expected_failed_checks(estimator):
    if hasattr(estimator, "estimator") and is_classifier(estimator):
        failed = {"check_non_transformer_estimators_n_iter": "As in scikit-learn, fully labelled rows need no round."}
        return failed | ({"check_classifiers_classes": "-1 is no class."} if hasattr(estimator, "oracle") else {})
    if not (hasattr(estimator, "random_state") or hasattr(estimator, "nu")):
        return {}
    reason = "A start is drawn differently from weighted rows than from repeated ones."
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


def takes_sparse(name):
    if name in FUNCTIONS:
        return name.startswith(("k", "dbscan", "radius", "silhouette", "trust", "select", "suggest", "Label"))
    return get_tags(ESTIMATORS[name]).input_tags.sparse


def _some_labels(X):
    return np.arange(np.shape(X)[0]) % 7


def few_labels(X):
    return np.where(_some_labels(X) < 3, _some_labels(X), -1)


def _classified(name, X):
    model = clone(CLASSIFIERS[name]).fit(X, few_labels(X))
    return [model.label_distributions_, model.predict_proba(X)]


def _path(X):
    return sp.eye(max(2, np.shape(X)[0]), k=1)


def _closeness(X):
    """The functions that take affinities share the estimators' checks, so these only carry the data to them."""
    X = check_rows(X, sparse=None).matrix
    squares = squareform(pdist(np.ldexp(X, -np.frexp(np.abs(X).max())[1]), "sqeuclidean"))
    return np.exp(-squares / (squares.mean() or 1))


def _parts(graph):
    return [graph.data, graph.indices, graph.indptr]


FUNCTIONS = {
    "k_means": lambda X: k_means(X, 4, max_iter=5, random_state=0),
    "kmeans_plusplus": lambda X: kmeans_plusplus(X, 30, random_state=0),
    "dbscan": lambda X: dbscan(X, 4.1, p=1),
    "kneighbors_graph": lambda X: _parts(kneighbors_graph(X, 3, mode="distance")),
    "radius_neighbors_graph": lambda X: _parts(radius_neighbors_graph(X, 0.3, mode="distance")),
    "silhouette_samples": lambda X: [silhouette_samples(X, _some_labels(X))],
    "silhouette_samples-clustered": lambda X: [silhouette_samples(X, k_means(X, 12, random_state=0)[1])],
    "silhouette_score": lambda X: [silhouette_score(X, _some_labels(X), metric="cosine")],
    "ward_tree": lambda X: ward_tree(X, return_distance=True)[::4],
    "linkage_tree": lambda X: linkage_tree(X, _path(X), 4, "average", "cosine", True),
    "mean_shift": lambda X: mean_shift(X, max_iter=3),
    "estimate_bandwidth": lambda X: [estimate_bandwidth(X)],
    "get_bin_seeds": lambda X: [get_bin_seeds(X, 3000)],
    "affinity_propagation": lambda X: affinity_propagation(_closeness(X), damping=0.9, random_state=0),
    "spectral_clustering": lambda X: [spectral_clustering(_closeness(X), n_clusters=3, assign_labels="cluster_qr")],
    "spectral_embedding": lambda X: [spectral_embedding(_closeness(X), n_components=2)],
    "locally_linear_embedding": lambda X: locally_linear_embedding(X, n_neighbors=50, n_components=1, method="ltsa"),
    "trustworthiness": lambda X: [trustworthiness(X, np.sin(np.arange(np.shape(X)[0]))[:, None])],
    "select_k": lambda X: [select_k(X, [2, 3, 5], KMeans(max_iter=5), random_state=0).scores],
    "k_distances": lambda X: [k_distances(X)],
    "suggest_eps": lambda X: [suggest_eps(X)],
    **{name: partial(_classified, name) for name in CLASSIFIERS},
}

# Given 800,000 x 64 values, each of these runs for over a minute.
SLOW_CALLS = {
    "KMeans": lambda X: KMeans(200_000, init=X[:200_000]).fit(X),
    "KMeans-narrow": lambda X: KMeans(400_000, init=X[:400_000, :8]).fit(X[:, :8]),
    "MiniBatchKMeans": lambda X: MiniBatchKMeans(200_000, init=X[:200_000]).partial_fit(X),
    "kmeans_plusplus": lambda X: kmeans_plusplus(X, 50_000),
    "DBSCAN": lambda X: DBSCAN(2).fit(X),
    "HDBSCAN": lambda X: HDBSCAN(metric="canberra").fit(X),
    "LocalOutlierFactor": lambda X: LocalOutlierFactor().fit(X[:, :24]),
    "NearestNeighbors": lambda X: NearestNeighbors(p=3).fit(X).kneighbors(X[::2]),
    "GaussianMixture": lambda X: GaussianMixture(2000, init_params="random_from_data", reg_covar=1).fit(X),
    "IsolationForest": lambda X: IsolationForest(n_estimators=2000, max_samples=1.0).fit(X),
    "OneClassSVM": lambda X: OneClassSVM().fit(X),
    "OneClassSVM-steps": lambda X: OneClassSVM(nu=1e-5, gamma=9, tol=1e-12).fit(X),
    "AgglomerativeClustering": lambda X: AgglomerativeClustering().fit(X),
    "Birch": lambda X: Birch(branching_factor=10**5).fit(X),
    "MeanShift": lambda X: MeanShift(bandwidth=3).fit(X),
    "MinCovDet": lambda X: MinCovDet().fit(X),
    "PCA": lambda X: PCA(9, svd_solver="randomized", iterated_power=10**4).fit(X.reshape(8000, -1)),
    "KernelPCA": lambda X: KernelPCA(2, kernel="rbf").fit(X),
    "TSNE": lambda X: TSNE(max_iter=10**6, n_iter_without_progress=10**6).fit(X[:9000, :3]),
    "BayesianGaussianMixture": lambda X: BayesianGaussianMixture(n_components=2000).fit(X),
    "EllipticEnvelope": lambda X: EllipticEnvelope().fit(X),
    "AffinityPropagation": lambda X: AffinityPropagation(max_iter=10**7, convergence_iter=10**7).fit(X[:500]),
    "SpectralClustering": lambda X: SpectralClustering(affinity="nearest_neighbors").fit(X),
    "SpectralEmbedding": lambda X: SpectralEmbedding(n_neighbors=9).fit(X),
    "LocallyLinearEmbedding": lambda X: LocallyLinearEmbedding().fit(X),
    "Isomap": lambda X: Isomap(metric="canberra").fit(X.reshape(6400, -1)),
    "ClassicalMDS": lambda X: ClassicalMDS(metric="canberra").fit(X.reshape(6400, -1)),
    "ClusterSimilarity": lambda X: ClusterSimilarity(50_000).fit(X),
    "ClusterLabeler": lambda X: ClusterLabeler(50_000).fit(X),
    "DensityDetector": lambda X: DensityDetector(GaussianMixture(2000)).fit(X),
    "CentroidDetector": lambda X: CentroidDetector(KMeans(50_000)).fit(X),
    "ReconstructionDetector": lambda X: ReconstructionDetector(KernelPCA(2, kernel="rbf")).fit(X),
    "LabelPropagation": lambda X: LabelPropagation("knn").fit(X, few_labels(X)),
    "SelfTrainingClassifier": lambda X: SelfTrainingClassifier(LabelSpreading("knn")).fit(X, few_labels(X)),
    "ActiveLearner": lambda X: ActiveLearner(LabelSpreading("knn"), np.sign).fit(X, few_labels(X)),
    "trustworthiness": lambda X: trustworthiness(X, X[:, :1]),
    "select_k": lambda X: select_k(X, [2, 3], KMeans(max_iter=1)),
    "LabelSpreading": lambda X: LabelSpreading("knn").fit(X, few_labels(X)),
    "silhouette_samples": FUNCTIONS["silhouette_samples"],
}

NAMES = [*ESTIMATORS, *FUNCTIONS]
METHODS = ("predict", "transform", "score", "score_samples", "decision_function", "kneighbors")
METHODS += ("predict_proba", "explain", "mahalanobis")


def fitted_attributes(model):
    names = (name for name in vars(model) if name.endswith("_") and not name.startswith("_"))
    return {name: _plain(getattr(model, name)) for name in sorted(names) if name != "feature_names_in_"}


def _plain(value):
    """Copies of the input's rows take its form, which the comparisons leave aside."""
    if isinstance(value, BaseEstimator):
        parts = (part for part in fitted_attributes(value).values() if not isinstance(part, (str, dict)))
        return np.concatenate([[], *map(np.ravel, parts)], dtype=float)
    return value.toarray() if sp.issparse(value) else value


def scores_unlabelled(model):
    return hasattr(model, "score") and not (isinstance(model, EllipticEnvelope) or is_classifier(model))


def outputs(model, X, inner_models=True):
    """All that a fitted model has to say about X."""
    attributes = fitted_attributes(model)
    if not inner_models:
        attributes = {name: x for name, x in attributes.items() if not isinstance(getattr(model, name), BaseEstimator)}
    if "components_" in attributes:
        attributes["components_"] = attributes["components_"].astype(float)
    names = [name for name in METHODS if hasattr(model, name) and (name != "score" or scores_unlabelled(model))]
    calls = [getattr(model, name)(X) for name in names]
    calls = [part for result in calls for part in (result if isinstance(result, tuple) else [result])]
    if hasattr(model, "radius_neighbors"):
        calls += _parts(model.radius_neighbors_graph(X, mode="distance"))
    return [*attributes.values(), *calls]


def answer(name, X):
    """All that the listed estimator or function says about X."""
    if name in MOST_ROWS and np.shape(X)[0] > MOST_ROWS[name]:
        X = X[: MOST_ROWS[name]]
    return outputs(clone(ESTIMATORS[name]).fit(X), X) if name in ESTIMATORS else list(FUNCTIONS[name](X))
