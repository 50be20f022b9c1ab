"""Clustering the colours of an image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from covey._core.arrays import Data, Indices
from covey._core.params import BOOLEAN, RANDOM_STATE, check_params, integer
from covey._core.random import Seed
from covey._core.validation import check_rows
from covey._spatial._copies import find_copies
from covey.cluster import KMeans

__all__ = ["segment_colors"]

Pixels = NDArray[Any]

_CONSTRAINTS = {"n_colors": integer(1), "random_state": RANDOM_STATE, "return_labels": BOOLEAN}
_WORTH_A_TABLE = 64  # the most possible colours for each pixel


def segment_colors(image: Data, n_colors: int, *, random_state: Seed = 0, return_labels: bool = False) -> Any:
    """Return the image with each pixel's colour replaced by the mean of its cluster, found by k-means.

    Parameters
    ----------
    image : array-like of shape (height, width) or (height, width, channels)
        Grey, grey and alpha, RGB or RGBA, in integers, floats or booleans. Alpha is left as it is, and a pixel
        with none takes no part in choosing the colours.
    n_colors : int
        How many colours to keep. An image with no more than that is returned unchanged, as a copy.
    random_state : int, RandomState or None, default=0
        Seeds k-means.
    return_labels : bool, default=False
        Whether to return each pixel's cluster too.

    Returns
    -------
    segmented : ndarray
        Of the image's shape and dtype.
    labels : ndarray of shape (height, width)
        Only with `return_labels`.

    Examples
    --------
    >>> from covey.image import segment_colors
    >>> segment_colors([[0, 2, 250], [4, 252, 254]], 2).tolist()
    [[2, 2, 252], [2, 252, 252]]
    """
    check_params("segment_colors", _CONSTRAINTS, locals())
    image = _checked(image)
    pixels = image.reshape(image.shape[0] * image.shape[1], -1)
    colours, alpha = (pixels[:, :-1], pixels[:, -1]) if pixels.shape[1] in (2, 4) else (pixels, None)
    distinct, codes = _distinct_by_bits(colours) if _suits_table(colours) else _distinct(colours)
    keys, seen = codes[distinct], codes if alpha is None or alpha.all() or not alpha.any() else codes[alpha != 0]
    counts = np.bincount(seen, minlength=keys.max() + 1)
    palette, clusters = _cluster(colours[distinct], counts[keys], n_colors, random_state)

    table = np.empty(len(counts), np.min_scalar_type(len(palette)))
    table[keys] = clusters
    labels = table.take(codes)
    if alpha is None:
        segmented = palette.take(labels, axis=0)
    else:
        segmented = np.pad(palette, [(0, 0), (0, 1)]).take(labels, axis=0)
        segmented[:, -1] = alpha
    segmented = segmented.reshape(image.shape)
    return (segmented, labels.astype(np.int32).reshape(image.shape[:2])) if return_labels else segmented


def _checked(image: Data) -> Pixels:
    if getattr(image, "mode", None) in ("P", "PA", "CMYK"):  # Pillow's, whose channels are not what they seem
        raise ValueError(f"The image has mode {image.mode!r}. Convert it to 'RGB' or 'RGBA' first.")
    image = np.asarray(image)
    if image.dtype.kind not in "biuf":
        raise TypeError(f"image must be an array of numbers; its dtype is {image.dtype}.")
    if image.ndim not in (2, 3) or image.shape[2:] > (4,) or not image.size:
        raise ValueError(f"image must be height x width, with at most 4 channels last; its shape is {image.shape}.")
    return image


def _suits_table(colours: Pixels) -> bool:
    bits = 8 * colours.itemsize * colours.shape[1]
    return colours.dtype.kind == "u" and bits <= 24 and 1 << bits < _WORTH_A_TABLE * len(colours)


def _distinct(colours: Pixels) -> tuple[Pixels, Pixels]:
    """Return the first pixel of each colour, in order, and for each pixel a number that stands for its colour."""
    copies = find_copies(check_rows(colours, name="image"))
    return copies.distinct, copies.distinct if copies.firsts is None else copies.firsts


def _distinct_by_bits(colours: Pixels) -> tuple[Pixels, Pixels]:
    packed, n = colours[:, 0].astype(np.uint32), len(colours)
    for channel in colours.T[1:]:
        packed <<= 8
        packed |= channel
    codes, firsts = packed.astype(np.intp), np.full(int(packed.max()) + 1, n, np.min_scalar_type(n))
    np.minimum.at(firsts, codes, np.arange(n, dtype=firsts.dtype))
    return np.sort(firsts[firsts < n]), codes


def _cluster(colours: Pixels, counts: Indices, n_colors: int, seed: Seed) -> tuple[Pixels, Pixels]:
    """Return the palette, and each colour's place in it."""
    if len(colours) <= n_colors:
        return colours, np.arange(len(colours))
    model = KMeans(min(n_colors, int(np.count_nonzero(counts))), random_state=seed)
    values = colours.astype(np.promote_types(colours.dtype, np.float32))
    centres = model.fit(values, sample_weight=counts).cluster_centers_
    return (centres if colours.dtype.kind == "f" else centres.round()).astype(colours.dtype), model.labels_
