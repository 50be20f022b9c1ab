"""What the displays share: their base, their colours, and text that stays text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from sklearn.utils.validation import check_is_fitted

from covey._core.arrays import Data, Floats

# Paul Tol's muted scheme, which stays distinct under colour blindness.
PALETTE = ("#332288", "#CC6677", "#44AA99", "#DDCC77", "#882255", "#88CCEE", "#117733", "#AA4499", "#999933")
MAIN, ACCENT, GREY = PALETTE[0], PALETTE[1], "#999999"

# For text that users gave, in which a dollar sign or a backslash means itself.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


class Display(ABC):
    ax_: Axes

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or in a new figure. Afterwards, `ax_` and `figure_` hold the axes and their figure."""
        self.ax_ = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        self._draw(self.ax_)
        return self

    @abstractmethod
    def _draw(self, ax: Axes) -> None: ...


def colours_of(classes: Any) -> Floats:
    """Return a row of RGBA for each class. A negative one is noise, and grey."""
    return to_rgba_array([*PALETTE, GREY])[np.where(np.asarray(classes) < 0, -1, np.mod(classes, len(PALETTE)))]


def add_legend(ax: Axes, handles: Sequence[Any], names: Sequence[Any]) -> None:
    """Put it under the axes, where it hides nothing. The names are set afterwards, or some would be dropped."""
    columns = min(len(names), max(60 // (max(len(str(name)) for name in names) + 6), 1))
    place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 3.2}
    legend = ax.legend(handles, ["-"] * len(names), ncols=columns, frameon=False, columnspacing=1, **place)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=str(name), **PLAIN)


def last_step(estimator: Any, X: Data = None) -> tuple[Any, Data]:
    """Return a fitted estimator, or the last step of a pipeline, and X as that sees it."""
    check_is_fitted(estimator)
    if not hasattr(estimator, "steps"):
        return estimator, X
    return estimator[-1], X if X is None or len(estimator) == 1 else estimator[:-1].transform(X)


def attribute_of(estimator: Any, *names: str) -> Any:
    """Return the first of these that a fitted estimator has."""
    model = last_step(estimator)[0]
    for name in names:
        if hasattr(model, name):
            return getattr(model, name)
    raise TypeError(f"This display needs an estimator with {' or '.join(names)}; {type(model).__name__} has none.")
