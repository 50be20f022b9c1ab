"""The silhouette diagram (Rousseeuw, 1987)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from covey._core.arrays import Data, Floats
from covey._core.base import public
from covey._core.params import NONE, check_params, integer
from covey._core.validation import check_rows
from covey._spatial.metrics import Metric
from covey.metrics import silhouette_samples
from covey.plot._display import PLAIN, Display, add_legend, attribute_of, colours_of, last_step

_MOST_VERTICES = 200  # for each cluster
_MOST_TICKS = 30


@public
@dataclass(eq=False)
class SilhouetteDisplay(Display):
    """A blade for each cluster, as tall as its rows and as long as their silhouettes. A line marks the mean.

    Parameters
    ----------
    values : ndarray of shape (n_samples,)
        The silhouettes.
    labels : ndarray of shape (n_samples,)
        The clusters.

    Examples
    --------
    >>> from covey.plot import SilhouetteDisplay
    >>> SilhouetteDisplay.from_labels([[0], [1], [10], [11]], ["a", "a", "b", "b"]).values.round(2).tolist()
    [0.9, 0.89, 0.89, 0.9]
    """

    values: Floats
    labels: Data

    @classmethod
    def from_estimator(cls, estimator: Any, X: Data, *, ax: Axes | None = None, **options: Any) -> Self:
        """Draw the clusters that a fitted estimator gives X, in its metric. `from_labels` takes the `options`."""
        model, X = last_step(estimator, X)
        labels = model.predict(X) if hasattr(model, "predict") else attribute_of(model, "labels_")
        options.setdefault("metric", getattr(model, "metric", "euclidean"))
        return cls.from_labels(X, labels, ax=ax, **options)

    @classmethod
    def from_labels(
        cls,
        X: Data,
        labels: Data,
        *,
        metric: Metric = "euclidean",
        sample_size: int | None = 30_000,
        ax: Axes | None = None,
    ) -> Self:
        """Draw given clusters, leaving out noise, whose labels are negative.

        The time is quadratic, so over `sample_size` rows the diagram is of a fixed sample, and says so. None takes all.
        """
        check_params("from_labels", {"sample_size": integer(3) | NONE}, locals())
        rows, labels = check_rows(X, keep_numbers=True), np.asarray(labels)
        if labels.shape != (rows.n,):
            raise ValueError(f"labels has shape {labels.shape}, but X has {rows.n} rows.")
        clustered = np.flatnonzero(labels >= 0) if labels.dtype.kind in "if" else np.arange(rows.n)
        ids = np.sort(np.random.default_rng(0).permutation(clustered)[:sample_size])
        part = rows.numbers[ids][:, ids] if metric == "precomputed" else rows.numbers[ids]
        display = cls(silhouette_samples(part, labels[ids], metric=metric), labels[ids]).plot(ax)
        if len(ids) < len(clustered):
            display.ax_.set_ylabel(f"cluster, in a sample of {len(ids):,} rows")
        return display

    def _draw(self, ax: Axes) -> None:
        names, clusters, sizes = np.unique(self.labels, return_inverse=True, return_counts=True)
        values = np.asarray(self.values)
        starts = np.cumsum(sizes) - sizes + np.arange(len(sizes)) * (0.15 * len(values) / len(sizes))
        groups = np.split(values[np.lexsort([-values, clusters])], np.cumsum(sizes)[:-1])
        blades = [_blade(group, start) for group, start in zip(groups, starts, strict=True)]
        ax.add_collection(PolyCollection(blades, facecolors=colours_of(np.arange(len(sizes))), linewidths=0))
        self.line_ = ax.axvline(values.mean(), color="black", linestyle="--")
        ticks = slice(None, None, 1 + (len(sizes) - 1) // _MOST_TICKS)
        ax.set_yticks((starts + sizes / 2)[ticks], [str(name) for name in names[ticks]], **PLAIN)
        ax.set(xlim=(min(values.min(), 0) - 0.03, 1), ylim=(1.02 * (starts + sizes)[-1], -0.02 * len(values)))
        ax.set(xlabel="silhouette", ylabel="cluster")
        add_legend(ax, [self.line_], [f"mean {values.mean():.3f}"])


def _blade(values: Floats, start: float) -> Floats:
    heights = np.linspace(0, len(values), min(len(values), _MOST_VERTICES) + 1)
    lengths = np.interp(heights, np.arange(len(values)) + 0.5, values)
    return np.column_stack([[0, *lengths, 0], start + np.array([0, *heights, len(values)])])
