"""The components and the density of a Gaussian mixture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon

from covey._core.arrays import Data, Floats, Indices
from covey._core.base import public
from covey.plot._display import Display, add_legend, attribute_of, colours_of, last_step
from covey.plot._points import Plane, draw_classes, grid_over, plane_of

_RESOLUTION = 250
_HELD = (0.99, 0.9, 0.5)  # the share of the rows within each contour
_FAINTEST = 0.01  # of the heaviest weight; a Bayesian mixture leaves spare components below it


@public
@dataclass(eq=False)
class MixtureDisplay(Display):
    """An ellipse at two standard deviations for each component, and contours that hold 50, 90 and 99% of the rows.

    A component with under 1% of the heaviest one's weight gets no ellipse.

    Parameters
    ----------
    plane : Plane
        The rows, as `points`, and the `names` of the axes.
    labels : ndarray of shape (n_samples,)
        Each row's component.
    weights, means, covariances : ndarray of shape (n_components,), (n_components, 2) and (n_components, 2, 2)
        The mixture in that plane.
    """

    plane: Plane
    labels: Indices
    weights: Floats
    means: Floats
    covariances: Floats

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Data, *, columns: Sequence[int] = (0, 1), ax: Axes | None = None
    ) -> Self:
        """Draw a fitted mixture over X. With more than two columns, it is the marginal density of `columns`."""
        model, X = last_step(estimator, X)
        fitted, labels, plane = attribute_of(model, "covariances_"), model.predict(X), plane_of(X, columns)
        (k, d), chosen = model.means_.shape, list(columns)
        if model.covariance_type in ("full", "tied"):
            covariances = np.broadcast_to(fitted[..., chosen, :][..., chosen], (k, 2, 2))
        else:
            covariances = np.broadcast_to(fitted.reshape(k, -1), (k, d))[:, chosen, None] * np.eye(2)
        return cls(plane, labels, model.weights_, model.means_[:, chosen], covariances).plot(ax)

    def _log_densities(self, points: Floats, roots: Floats) -> Floats:
        """Up to a constant."""
        total = np.full(len(points), -np.inf)
        for weight, mean, root in zip(np.maximum(self.weights, 1e-300), self.means, roots, strict=True):
            squares = np.square(np.linalg.inv(root) @ (points - mean).T).sum(axis=0)
            total = np.logaddexp(total, np.log(weight) - np.log(root.diagonal()).sum() - squares / 2)
        return total

    def _draw(self, ax: Axes) -> None:
        roots, points = np.linalg.cholesky(np.asarray(self.covariances, np.float64)), self.plane.points
        draw_classes(ax, self.plane, self.labels)
        own = self._log_densities(points[:: 1 + len(points) // 50_000], roots)
        grid = self._log_densities(grid_over(self.plane.extent, _RESOLUTION), roots).reshape(_RESOLUTION, -1)
        style: dict[str, Any] = {"colors": "0.35", "linewidths": 0.7, "linestyles": "dashed", "origin": "lower"}
        self.contours_ = ax.contour(
            grid, np.unique(np.quantile(own, 1 - np.array(_HELD))), extent=self.plane.extent, zorder=3, **style
        )
        angles, self.ellipses_ = np.linspace(0, 2 * np.pi, 120), []
        for i in np.flatnonzero(self.weights >= _FAINTEST * self.weights.max()):
            rim = self.means[i] + 2 * np.column_stack([np.cos(angles), np.sin(angles)]) @ roots[i].T
            ellipse = Polygon(rim, facecolor=(*colours_of(i)[:3], 0.1), edgecolor="black", linewidth=1.3, zorder=4)
            self.ellipses_.append(ax.add_patch(ellipse))
        handles = Line2D([], [], color="black"), Line2D([], [], color="0.35", linewidth=0.7, linestyle="--")
        add_legend(ax, handles, ["2 standard deviations", "50, 90, 99% of rows"])
        self.plane.frame(ax)
