"""Draws points of the plane: as marks if they are few, and otherwise as an image of how densely they lie."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from covey._core.arrays import Data, Floats, Indices
from covey._core.validation import check_rows
from covey.plot._display import PALETTE, PLAIN, add_legend, colours_of

Extent = tuple[float, float, float, float]

_MOST_MARKS = 20_000
_PIXELS = 320  # across the image
_MARKERS = "os^Dv<P>"  # with the colours, they give 72 styles
_MOST_NAMED = 40


class Plane(NamedTuple):
    """Points, and the names of their two axes."""

    points: Floats
    names: tuple[str, str]

    @property
    def extent(self) -> Extent:
        lows, highs = (np.array([pick(column) for column in self.points.T]) for pick in (np.min, np.max))
        margins = 0.05 * np.where(highs > lows, highs - lows, np.maximum(np.abs(highs), 1))
        return lows[0] - margins[0], highs[0] + margins[0], lows[1] - margins[1], highs[1] + margins[1]

    def frame(self, ax: Axes) -> None:
        """Set the limits and the labels. Distances look true unless that would leave a thin strip."""
        left, right, bottom, top = self.extent
        ax.set(xlim=(left, right), ylim=(bottom, top))
        ax.set_aspect("equal" if 0.4 < (top - bottom) / (right - left) < 2 else "auto")
        ax.set_xlabel(self.names[0], **PLAIN)
        ax.set_ylabel(self.names[1], **PLAIN)


def plane_of(X: Data, columns: Sequence[int] | None = None, word: str = "column") -> Plane:
    """Return two of the columns of X. Without `columns`, it must have just two."""
    rows = check_rows(X, allow_nan=True, allow_infinity=True)
    if columns is None and rows.d != 2:
        raise ValueError(f"A map needs a model of two columns; X has {rows.d}. Reduce them first, as with PCA(2).")
    chosen = [0, 1] if columns is None else list(columns)
    if len(chosen) != 2 or not all(isinstance(j, (int, np.integer)) and 0 <= j < rows.d for j in chosen):
        raise ValueError(f"The {word}s to draw must be two positions below {rows.d}; they are {columns!r}.")
    points = check_rows(rows.matrix[:, chosen].toarray() if rows.sparse else rows.matrix[:, chosen]).matrix
    first, second = (str(X.columns[j]) if hasattr(X, "columns") else f"{word} {j}" for j in chosen)
    return Plane(points.astype(np.float64, copy=False), (first, second))


def draw_points(ax: Axes, plane: Plane, colours: Floats, markers: Sequence[str], styles: Indices | None = None) -> None:
    """A point has its style's colour and marker, the last being on top. Without styles, it has its own colour."""
    n = len(plane.points)
    if n > _MOST_MARKS:
        _draw_image(ax, plane, colours, np.arange(n) if styles is None else styles)
        return
    options: dict[str, Any] = {"s": np.clip(12_000 / n, 3, 30), "zorder": 2, "rasterized": n > 2000}
    if styles is None:
        ax.scatter(plane.points[:, 0], plane.points[:, 1], c=colours, linewidths=0, **options)
    for style in [] if styles is None else np.unique(styles):
        marker, points = markers[style], plane.points[styles == style]
        ax.scatter(*points.T, color=colours[style], marker=marker, linewidths=0.8 * (marker == "x"), **options)


def _draw_image(ax: Axes, plane: Plane, colours: Floats, styles: Indices) -> None:
    """A pixel has the colour of one of its points, picked at random, and a lone point is still plain to see."""
    left, right, bottom, top = extent = plane.extent
    x, y = ((plane.points - (left, bottom)) * (_PIXELS / np.array([right - left, top - bottom]))).astype(np.intp).T
    pixels, shown = y * _PIXELS + x, np.zeros(_PIXELS**2, np.intp)
    order = np.random.default_rng(0).permutation(len(pixels))
    shown[pixels[order]] = styles[order]
    image, counts = colours[shown], np.bincount(pixels, minlength=_PIXELS**2)
    image[:, 3] *= (counts > 0) * (0.4 + 0.6 * np.log(np.maximum(counts, 1)) / np.log(max(counts.max(), 2)))
    ax.imshow(image.reshape(_PIXELS, _PIXELS, 4), extent=extent, origin="lower", interpolation="nearest", zorder=1.5)


def swatch(colour: Any, marker: str) -> Line2D:
    return Line2D([], [], color=colour, marker=marker, linestyle="")


def draw_classes(ax: Axes, plane: Plane, classes: Indices, names: Sequence[Any] = ()) -> None:
    """Classes count from 0, and noise is below that. More names than colours are written where their classes lie."""
    count = len(PALETTE) * len(_MARKERS)
    colours, markers = colours_of(np.arange(-1, count)), ["x", *_MARKERS * len(PALETTE)]
    draw_points(ax, plane, colours, markers, np.where(classes < 0, 0, 1 + classes % count))
    if 0 < len(names) <= len(PALETTE):
        styles = [*range(1, len(names) + 1), *([0] if classes.min() < 0 else [])]
        add_legend(ax, [swatch(colours[i], markers[i]) for i in styles], [*names, "noise"][: len(styles)])
    elif len(names) <= _MOST_NAMED:
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.8}
        for i, name in enumerate(names):
            x, y = np.median(plane.points[classes == i], axis=0)
            ax.text(x, y, str(name), ha="center", va="center", weight="bold", bbox=box, **PLAIN)


def grid_over(extent: Extent, resolution: int) -> Floats:
    """Return the centres of the cells of a square grid, a line of them at a time from the bottom."""
    steps = (np.arange(resolution) + 0.5) / resolution
    x, y = np.meshgrid(np.interp(steps, [0, 1], extent[:2]), np.interp(steps, [0, 1], extent[2:]))
    return np.column_stack([x.ravel(), y.ravel()])
