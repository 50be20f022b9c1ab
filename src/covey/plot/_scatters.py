"""Rows as points, coloured by what is known of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from covey._core.arrays import Data, Flags, Indices
from covey._core.base import public
from covey.plot._display import MAIN, PALETTE, PLAIN, Display, add_legend, attribute_of, colours_of, last_step
from covey.plot._points import Plane, draw_classes, draw_points, plane_of, swatch

_MOST_CLASSES = 100  # more distinct numbers than this are taken for a quantity


@public
@dataclass(eq=False)
class DBSCANDisplay(Display):
    """DBSCAN's core rows as dots, its border rows as paler triangles, both coloured by cluster, and noise as crosses.

    Parameters
    ----------
    plane : Plane
        The rows, as `points`, and the `names` of the axes.
    labels : ndarray of shape (n_samples,)
        Each row's cluster, or -1.
    is_core : ndarray of shape (n_samples,)
        Whether it is a core row.
    """

    plane: Plane
    labels: Indices
    is_core: Flags

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Data, *, columns: Sequence[int] = (0, 1), ax: Axes | None = None
    ) -> Self:
        """Draw two `columns` of X, which holds the fitted rows or any coordinates for them."""
        cores, labels = attribute_of(estimator, "core_sample_indices_"), attribute_of(estimator, "labels_")
        plane, is_core = plane_of(X, columns), np.zeros(len(labels), bool)
        if len(plane.points) != len(labels):
            raise ValueError(f"X has {len(plane.points)} rows, but the estimator was fitted on {len(labels)}.")
        is_core[cores] = True
        return cls(plane, labels, is_core).plot(ax)

    def _draw(self, ax: Axes) -> None:
        count, noise = len(PALETTE), self.labels < 0
        full = colours_of(np.arange(count))
        colours = np.vstack([full, 0.55 * full + 0.45, [0, 0, 0, 1]])
        styles = np.where(noise, 2 * count, self.labels % count + count * ~self.is_core)
        draw_points(ax, self.plane, colours, "o" * count + "^" * count + "x", styles)
        totals = self.is_core.sum(), (~self.is_core & ~noise).sum(), noise.sum()
        names = [f"{total:,} {kind}" for total, kind in zip(totals, ("core", "border", "noise"), strict=True)]
        add_legend(ax, [swatch(MAIN, "o"), swatch(colours[count], "^"), swatch("black", "x")], names)
        self.plane.frame(ax)


@public
@dataclass(eq=False)
class EmbeddingDisplay(Display):
    """Two dimensions of an embedding, coloured by a class or by a quantity.

    Parameters
    ----------
    plane : Plane
        The places, as `points`, and the `names` of the axes.
    y : array-like of shape (n_samples,) or None, default=None
        What to colour by. Fractions, or over 100 distinct numbers, are a quantity. Other values are classes, of which
        -1 is noise.

    Examples
    --------
    >>> from covey.decomposition import PCA
    >>> from covey.plot import EmbeddingDisplay
    >>> X = [[0, 0, 1], [1, 0, 0], [5, 5, 5], [6, 5, 4]]
    >>> EmbeddingDisplay.from_estimator(PCA().fit(X), X, ["a", "a", "b", "b"]).plane.names
    ('component 0', 'component 1')
    """

    plane: Plane
    y: Data = None

    @classmethod
    def from_estimator(cls, estimator: Any, X: Data = None, y: Data = None, **options: Any) -> Self:
        """Draw the transform of X, or else the fitted `embedding_`. `from_embedding` takes the `options`."""
        model, X = last_step(estimator, X)
        fitted = X is None or not hasattr(model, "transform")
        return cls.from_embedding(attribute_of(model, "embedding_") if fitted else model.transform(X), y, **options)

    @classmethod
    def from_embedding(
        cls, places: Data, y: Data = None, *, components: Sequence[int] = (0, 1), ax: Axes | None = None
    ) -> Self:
        """Draw two `components` of given places."""
        return cls(plane_of(places, components, "component"), y).plot(ax)

    def _draw(self, ax: Axes) -> None:
        n = len(self.plane.points)
        values = np.zeros(n, np.intp) if self.y is None else np.asarray(self.y)
        if values.shape != (n,):
            raise ValueError(f"y has shape {values.shape}, but there are {n} places.")
        if _is_quantity(values):
            scale = ScalarMappable(Normalize(float(np.nanmin(values)), float(np.nanmax(values))), "viridis")
            draw_points(ax, self.plane, np.where(np.isnan(values)[:, None], colours_of(-1), scale.to_rgba(values)), "o")
            ax.figure.colorbar(scale, ax=ax, shrink=0.7).set_label(str(getattr(self.y, "name", "") or ""), **PLAIN)
        else:
            values = values.astype(str) if values.dtype == object else values
            named = values != "-1" if values.dtype.kind == "U" else ~np.isin(values, -1)
            classes = np.full(n, -1)
            names, classes[named] = np.unique(values[named], return_inverse=True)
            draw_classes(ax, self.plane, classes, () if self.y is None else names.tolist())
        self.plane.frame(ax)


def _is_quantity(values: Any) -> bool:
    if values.dtype.kind not in "iuf":
        return False
    return bool((values != values.round()).any()) or len(np.unique(values)) > _MOST_CLASSES
