"""Each display draws what its model says, on the axes given, in a number of marks that the rows do not raise."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import blobs, squared_distances
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import dendrogram
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from covey import plot
from covey.cluster import DBSCAN, HDBSCAN, AgglomerativeClustering, KMeans
from covey.decomposition import PCA
from covey.ensemble import IsolationForest
from covey.manifold import SpectralEmbedding
from covey.mixture import GaussianMixture
from covey.neighbors import LocalOutlierFactor
from covey.plot._display import PALETTE, colours_of
from covey.plot._points import grid_over
from covey.selection import select_k, suggest_eps

X = blobs(400, 2, centres=3, spread=6, seed=1)
ODD_TEXT = ["$\\oops{$", "_hidden", "<b>&"]

DRAW = {
    "SelectionDisplay": lambda X: (KMeans(), X[:300], [2, 3]),
    "KDistanceDisplay": lambda X: (DBSCAN(), X),
    "ExplainedVarianceDisplay": lambda X: (PCA().fit(X),),
    "SilhouetteDisplay": lambda X: (KMeans(3).fit(X), X),
    "RegionsDisplay": lambda X: (KMeans(3).fit(X), X),
    "AnomalyDisplay": lambda X: (IsolationForest(n_estimators=9).fit(X), X),
    "MixtureDisplay": lambda X: (GaussianMixture(3).fit(X), X),
    "DBSCANDisplay": lambda X: (DBSCAN(0.3).fit(X), X),
    "EmbeddingDisplay": lambda X: (PCA().fit(X), X, np.arange(len(X)) % 12),
    "DendrogramDisplay": lambda X: (AgglomerativeClustering(3).fit(X),),
    "CondensedTreeDisplay": lambda X: (HDBSCAN().fit(X),),
}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("name", [name for name in plot.__all__ if name.endswith("Display")])
@pytest.mark.parametrize("rows", [pd.DataFrame(X, columns=ODD_TEXT[:2]), blobs(60_000, 2)], ids=["frame", "many"])
def test_each_draws_on_the_axes_given(name, rows):
    figure, (other, ax) = plt.subplots(2)
    display = getattr(plot, name).from_estimator(*DRAW[name](rows), ax=ax)
    figure.canvas.draw()
    assert (display.ax_, display.figure_, ax.has_data(), other.has_data()) == (ax, figure, True, False)
    assert sum(len(part.get_offsets()) for part in ax.collections) + sum(len(a.get_xdata()) for a in ax.lines) < 3000
    assert display.plot().figure_ is not figure


def test_users_text_stays_text():
    frame, names = pl.DataFrame(dict(zip(ODD_TEXT, X.T, strict=False))), np.resize(ODD_TEXT, len(X))
    displays = [
        plot.EmbeddingDisplay.from_embedding(X, names),
        plot.EmbeddingDisplay.from_embedding(X, np.resize([*ODD_TEXT, *"abcdefghij"], len(X))),
        plot.EmbeddingDisplay.from_embedding(frame, pd.Series(X[:, 0], name=ODD_TEXT[2])),
        plot.SilhouetteDisplay.from_labels(X, names),
        plot.DendrogramDisplay.from_estimator(AgglomerativeClustering().fit(X[:3]), names=ODD_TEXT),
    ]
    for display in displays:
        display.figure_.canvas.draw()  # which fails on broken mathematics
        assert {text.get_text() for text in display.figure_.findobj(Text)} >= set(ODD_TEXT)


@pytest.mark.parametrize(
    "sight",
    [
        np.eye(3),
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ],
    ids=["normal", "protan", "deutan", "tritan"],
)
def test_the_palette_stays_distinct_under_colour_blindness(sight):
    """By the simulation of Machado, Oliveira and Fernandes (2009)."""
    seen = (colours_of(np.arange(len(PALETTE)))[:, :3] ** 2.2 @ np.transpose(sight)).clip(0, 1) ** (1 / 2.2)
    assert np.sqrt(np.sort(squared_distances(seen, seen))[:, 1]).min() > 0.1


def test_curves():
    found = select_k(X, range(1, 7), criterion="bic", random_state=0)
    assert_array_equal(found.plot().line_.get_data(), [found.ks, found.scores])
    model = PCA().fit(blobs(99, 70))
    totals = plot.ExplainedVarianceDisplay.from_estimator(model).line_.get_ydata()
    assert_allclose(totals, model.explained_variance_ratio_.cumsum())
    display = plot.KDistanceDisplay.from_estimator(DBSCAN(min_samples=4, metric="minkowski", p=1), X)
    assert display.eps == suggest_eps(X, 4, metric="manhattan")
    assert_array_equal(display.line_.get_ydata(), np.sort(display.distances))


def test_silhouettes_leave_out_noise_and_own_up_to_a_sample():
    model = HDBSCAN(9).fit(X)
    kept = model.labels_ >= 0
    expected = metrics.silhouette_samples(X[kept], model.labels_[kept])
    assert_allclose(plot.SilhouetteDisplay.from_estimator(model, X).values, expected)
    assert "sample of 50 rows" in plot.SilhouetteDisplay.from_estimator(model, X, sample_size=50).ax_.get_ylabel()


def test_regions_are_voronoi_cells_or_a_pipelines_classes():
    model = KMeans(12, random_state=0).fit(X)
    display = plot.RegionsDisplay.from_estimator(model, X, resolution=40)
    grid = grid_over(display.image_.get_extent(), 40)
    assert_array_equal(display.regions.ravel(), squared_distances(grid, model.cluster_centers_).argmin(axis=1))
    rows = grid_over((0, 1, 0, 99), 9)
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(rows, np.where(rows[:, 1] > 50, "b", "a"))
    regions = plot.RegionsDisplay.from_estimator(pipeline, rows, resolution=9).regions
    assert (regions[0].max(), regions[-1].min()) == (0, 1)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_ellipses_are_at_two_deviations_and_contours_hold_their_rows(kind):
    rows = blobs(2000, 4, centres=2)
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(rows)
    display = plot.MixtureDisplay.from_estimator(model, rows, columns=(3, 1))
    drawn, components = model.sample(40_000)
    for j, ellipse in enumerate(display.ellipses_):
        inside = ellipse.get_path().contains_points(drawn[components == j][:, [3, 1]])
        assert inside.mean() == pytest.approx(1 - np.exp(-2), abs=0.01)
    held = [path.contains_points(rows[:, [3, 1]]).mean() for path in display.contours_.get_paths()]
    assert held[2] == pytest.approx(0.5, abs=0.02)


def test_dbscans_three_kinds_of_row():
    model = DBSCAN(0.4).fit(X)
    ax = plot.DBSCANDisplay.from_estimator(model, X).ax_
    core, noise = len(model.core_sample_indices_), (model.labels_ < 0).sum()
    assert [text.get_text() for text in ax.get_legend().texts] == [
        f"{core} core",
        f"{400 - core - noise} border",
        f"{noise} noise",
    ]
    assert_array_equal(ax.collections[-1].get_offsets(), X[model.labels_ < 0])


def test_a_lone_point_among_very_many_is_seen_where_it_lies():
    rows = np.vstack([blobs(50_000, 2), [[90, -40]]])
    image = plot.EmbeddingDisplay.from_embedding(rows).ax_.images[0]
    alphas = image.get_array()[..., 3]
    nearest = squared_distances(grid_over(image.get_extent(), len(alphas)), rows[-1:]).argmin()
    assert alphas.ravel()[nearest] >= 0.4
    assert (alphas == 0).mean() > 0.8


@pytest.mark.parametrize("leaves", [2, 9, 500])
def test_the_dendrogram_is_scipys(leaves):
    model = AgglomerativeClustering(3).fit(X[:80])
    display = plot.DendrogramDisplay.from_estimator(model, max_leaves=leaves)
    expected = dendrogram(model.linkage_matrix_, min(leaves, 80), "lastp", no_plot=True)
    assert [text.get_text() for text in display.ax_.get_xticklabels()] == expected["ivl"]
    heights = [segment[0, 1] for segment in display.lines_.get_segments()[2::3]]
    assert_array_equal(heights, sorted(link[1] for link in expected["dcoord"]))


def test_hdbscans_trees_colour_its_clusters_despite_repeats_and_gaps():
    rows = np.vstack([X, X[:1].repeat(30, axis=0), [[np.nan, 0]]])
    model = HDBSCAN(20).fit(rows)
    expected = {tuple(colour) for colour in colours_of(np.arange(-1, model.labels_.max() + 1))}
    shapes = plot.CondensedTreeDisplay.from_estimator(model).ax_.collections
    assert {tuple(shape.get_facecolor()[0]) for shape in shapes} == expected
    assert np.ptp(shapes[0].get_paths()[0].vertices[:, 0]) == len(rows) - 1
    assert set(map(tuple, plot.DendrogramDisplay.from_estimator(model).lines_.get_colors())) == expected


def test_an_embedding_without_transform_draws_its_own():
    model = SpectralEmbedding(affinity="rbf").fit(X[:60])
    assert_array_equal(plot.EmbeddingDisplay.from_estimator(model).plane.points, model.embedding_)


@pytest.mark.parametrize(
    ("draw", "error", "cause"),
    [
        (lambda: plot.RegionsDisplay.from_estimator(KMeans(), X), NotFittedError, "not fitted"),
        (lambda: plot.RegionsDisplay.from_estimator(KMeans(), blobs(9, 3)), ValueError, "two columns; X has 3"),
        (lambda: plot.AnomalyDisplay.from_estimator(LocalOutlierFactor().fit(X), X), TypeError, "novelty=True"),
        (lambda: plot.DendrogramDisplay.from_estimator(KMeans().fit(X)), TypeError, "linkage_matrix_"),
        (lambda: plot.DBSCANDisplay.from_estimator(DBSCAN().fit(X), X[:9]), ValueError, "fitted on 400"),
        (lambda: plot.EmbeddingDisplay.from_embedding(X[:, :1]), ValueError, "two positions below 1"),
        (lambda: plot.EmbeddingDisplay.from_embedding(X, [1, 2]), ValueError, "400 places"),
    ],
)
def test_what_cannot_be_drawn_is_named(draw, error, cause):
    with pytest.raises(error, match=cause):
        draw()
