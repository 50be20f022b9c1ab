"""Curves that help to choose a parameter."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from covey._core.arrays import Data, Floats, Indices
from covey._core.base import public
from covey.plot._display import ACCENT, MAIN, PALETTE, Display, add_legend, attribute_of
from covey.selection import k_distances, select_k, suggest_eps

_SCORE_NAMES = {"silhouette": "silhouette", "elbow": "inertia", "bic": "BIC", "aic": "AIC"}
_MOST_VERTICES = 2000
_MOST_BARS = 60


@public
@dataclass(eq=False)
class SelectionDisplay(Display):
    """A score against the number of clusters: the elbow, silhouette, BIC or AIC curve.

    Parameters
    ----------
    ks, scores, criterion, best_k
        Those of `covey.selection.KSelection`.

    Examples
    --------
    >>> from covey.cluster import KMeans
    >>> from covey.plot import SelectionDisplay
    >>> X = [[0], [1], [10], [11], [20], [21]]
    >>> SelectionDisplay.from_estimator(KMeans(), X, range(1, 6), criterion="elbow", random_state=0).best_k
    3
    """

    ks: Indices
    scores: Floats
    _: KW_ONLY
    criterion: str
    best_k: int

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Data, ks: Iterable[int] = range(2, 11), *, ax: Axes | None = None, **options: Any
    ) -> Self:
        """Run `select_k`, which takes the `options`, and draw its scores."""
        found = select_k(X, ks, estimator, **options)
        return cls(found.ks, found.scores, criterion=found.criterion, best_k=found.best_k).plot(ax)

    def _draw(self, ax: Axes) -> None:
        earlier = len(ax.lines) // 2  # so that BIC and AIC can share axes
        name, colour = _SCORE_NAMES[self.criterion], PALETTE[earlier % len(PALETTE)]
        style: dict[str, Any] = {"color": colour, "marker": "osD^"[earlier % 4], "markersize": 4}
        (self.line_,) = ax.plot(self.ks, self.scores, label=f"{name}: k = {self.best_k}", **style)
        best = np.asarray(self.scores)[np.asarray(self.ks) == self.best_k]
        ax.plot([self.best_k], best, "o", color=colour, markersize=13, markerfacecolor="none")
        ax.set(xlabel="clusters, k", ylabel="score" if earlier else name)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.legend(frameon=False)


@public
@dataclass(eq=False)
class KDistanceDisplay(Display):
    """The sorted distances to each row's k-th neighbour, and the `eps` that `suggest_eps` takes from them.

    Parameters
    ----------
    distances : ndarray of shape (n_samples,)
        Those of `covey.selection.k_distances`.
    eps : float
        The radius to mark.
    """

    distances: Floats
    _: KW_ONLY
    eps: float

    @classmethod
    def from_estimator(cls, estimator: Any, X: Data, *, ax: Axes | None = None) -> Self:
        """Draw the curve for a DBSCAN's `min_samples` and metric. It need not be fitted."""
        params = ({} if estimator.p is None else {"p": estimator.p}) | (estimator.metric_params or {})
        params = params if estimator.metric == "minkowski" else estimator.metric_params
        options = {"min_samples": estimator.min_samples, "metric": estimator.metric, "metric_params": params}
        return cls(k_distances(X, **options), eps=suggest_eps(X, **options)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        shares = np.linspace(0, 1, min(len(self.distances), _MOST_VERTICES))
        curve = np.sort(self.distances)[(shares * (len(self.distances) - 1)).round().astype(np.intp)]
        (self.line_,) = ax.plot(shares, curve, color=MAIN)
        ax.axhline(self.eps, color=ACCENT, linestyle="--", label=f"eps = {self.eps:.3g}")
        ax.set(xlabel="core rows", ylabel="eps", ylim=(0, 1.05 * max(min(curve[-1], 6 * self.eps), self.eps)))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.legend(frameon=False)


@public
@dataclass(eq=False)
class ExplainedVarianceDisplay(Display):
    """Each component's share of the variance, and their running total.

    Parameters
    ----------
    ratios : ndarray of shape (n_components,)
        The shares.
    target : float, default=0.95
        The total at which to mark the number of components, if they reach it.
    """

    ratios: Floats
    _: KW_ONLY
    target: float = 0.95

    @classmethod
    def from_estimator(cls, estimator: Any, *, target: float = 0.95, ax: Axes | None = None) -> Self:
        """Draw the `explained_variance_ratio_` of a fitted PCA."""
        return cls(attribute_of(estimator, "explained_variance_ratio_"), target=target).plot(ax)

    def _draw(self, ax: Axes) -> None:
        counts, totals = np.arange(1, len(self.ratios) + 1), np.cumsum(self.ratios)
        few = len(counts) <= _MOST_BARS
        if few:
            ax.bar(counts, self.ratios, color=PALETTE[5], label="each")
        else:
            ax.fill_between(counts, self.ratios, step="mid", color=PALETTE[5], label="each")
        (self.line_,) = ax.plot(counts, totals, color=MAIN, marker="." if few else "", label="total")
        for enough in counts[totals >= self.target][:1]:
            ax.axvline(enough, color=ACCENT, linestyle="--", label=f"{100 * self.target:g}% from {enough}")
        ax.set(xlabel="components", ylabel="variance explained", ylim=(0, 1.03))
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        add_legend(ax, *ax.get_legend_handles_labels())
