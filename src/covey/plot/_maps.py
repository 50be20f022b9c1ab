"""What a model of two columns says at every point of the plane."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.ticker import StrMethodFormatter

from covey._core.arrays import Data, Flags, Floats, Indices
from covey._core.base import public
from covey._core.params import check_params, integer
from covey.plot._display import Display, add_legend, colours_of, last_step
from covey.plot._points import Plane, draw_classes, draw_points, grid_over, plane_of, swatch

_RESOLUTION = {"resolution": integer(2, 5000)}
_OUTLIER = "#D55E00"


def _over_grid(estimator: Any, method: str, X: Data, plane: Plane, resolution: int) -> Any:
    check_params("from_estimator", _RESOLUTION, locals())
    if not hasattr(estimator, method):
        hint = " Set novelty=True." if hasattr(estimator, "novelty") else ""
        raise TypeError(f"A map needs {method} for new rows, which this {type(estimator).__name__} lacks.{hint}")
    grid: Data = grid_over(plane.extent, resolution)
    if hasattr(X, "columns"):  # the estimator expects their names
        grid = type(X)(dict(zip(X.columns, grid.T, strict=True)))
    return np.asarray(getattr(estimator, method)(grid)).reshape(resolution, resolution)


@public
@dataclass(eq=False)
class RegionsDisplay(Display):
    """The region of each cluster or class, under the rows. For k-means these are the Voronoi cells of its centres.

    Parameters
    ----------
    plane : Plane
        The rows, as `points`, and the `names` of the axes.
    labels : ndarray of shape (n_samples,)
        Each row's region, counting from 0, or -1 for noise.
    regions : ndarray of shape (resolution, resolution)
        The same for a grid over them, from the bottom left.
    centres : ndarray of shape (n_clusters, 2) or None, default=None
        The centres to mark.

    Examples
    --------
    >>> from covey.cluster import KMeans
    >>> from covey.plot import RegionsDisplay
    >>> X = [[0, 0], [1, 1], [8, 0], [9, 1]]
    >>> display = RegionsDisplay.from_estimator(KMeans(2, init=[[0, 0], [9, 1]]).fit(X), X, resolution=2)
    >>> display.regions.tolist()
    [[0, 1], [0, 1]]
    """

    plane: Plane
    labels: Indices
    regions: Indices
    centres: Floats | None = None

    @classmethod
    def from_estimator(cls, estimator: Any, X: Data, *, resolution: int = 600, ax: Axes | None = None) -> Self:
        """Draw what a fitted estimator or pipeline predicts, around the two columns of X."""
        plane, model = plane_of(X), last_step(estimator)[0]
        regions, labels = _over_grid(estimator, "predict", X, plane, resolution), np.asarray(estimator.predict(X))
        if hasattr(model, "classes_"):
            regions, labels = np.searchsorted(model.classes_, regions), np.searchsorted(model.classes_, labels)
        in_plane = getattr(estimator, "metric", "euclidean") == "euclidean"
        return cls(plane, labels, regions, getattr(estimator, "cluster_centers_", None) if in_plane else None).plot(ax)

    def _draw(self, ax: Axes) -> None:
        regions, image = self.regions, colours_of(self.regions)
        image[..., 3] = np.where(regions < 0, 0, 0.22)
        image[1:][regions[1:] != regions[:-1]] = image[:, 1:][regions[:, 1:] != regions[:, :-1]] = 0, 0, 0, 1
        self.image_ = ax.imshow(image, extent=self.plane.extent, origin="lower", interpolation="hanning")
        draw_classes(ax, self.plane, self.labels)
        if self.centres is not None:
            size = np.clip(2000 / len(self.centres), 6, 90)
            x, y = self.centres.T
            ax.scatter(x, y, s=size, marker="X", color="black", edgecolors="white", linewidths=0.7, zorder=3)
        self.plane.frame(ax)


@public
@dataclass(eq=False)
class AnomalyDisplay(Display):
    """A detector's scores over the plane, darker where rows are more ordinary, with its boundary and its outliers.

    Parameters
    ----------
    plane : Plane
        The rows, as `points`, and the `names` of the axes.
    outliers : ndarray of shape (n_samples,)
        Whether each is an outlier.
    scores : ndarray of shape (resolution, resolution)
        The `decision_function` on a grid over them, from the bottom left.
    """

    plane: Plane
    outliers: Flags
    scores: Floats

    @classmethod
    def from_estimator(cls, estimator: Any, X: Data, *, resolution: int = 200, ax: Axes | None = None) -> Self:
        """Draw the scores of a fitted detector or pipeline, around the two columns of X."""
        plane = plane_of(X)
        scores = _over_grid(estimator, "decision_function", X, plane, resolution)
        return cls(plane, np.asarray(estimator.predict(X)) < 0, scores).plot(ax)

    def _draw(self, ax: Axes) -> None:
        where: dict[str, Any] = {"extent": self.plane.extent, "origin": "lower"}
        # Scores can fall without bound, so each shade covers an equal area.
        levels = np.unique(np.quantile(self.scores, np.linspace(0, 1, 10)))
        if len(levels) > 1:
            shades = colormaps["Blues"](np.linspace(0, 0.55, len(levels) - 1))
            self.surface_ = ax.contourf(self.scores, levels, colors=shades, **where)
            ax.figure.colorbar(self.surface_, ax=ax, label="score", format=StrMethodFormatter("{x:.2g}"), shrink=0.7)
        if self.scores.min() < 0 < self.scores.max():
            ax.contour(self.scores, [0], colors="black", linewidths=1.2, zorder=3, **where)
        colours = to_rgba_array(["#222255", _OUTLIER])
        draw_points(ax, self.plane, colours, "ox", self.outliers.astype(np.intp))
        handles = swatch(colours[0], "."), swatch(colours[1], "x"), Line2D([], [], color="black")
        add_legend(ax, handles, ["ordinary", "outlier", "boundary"])
        self.plane.frame(ax)
