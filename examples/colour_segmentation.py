"""Reduce a picture to a few colours: the one whose path is given, or else a drawn sunset."""

import sys

import matplotlib.pyplot as plt
import numpy as np

from covey.image import segment_colors


def sunset():
    y, x = np.mgrid[0:1:600j, 0:1.4:840j]
    glow = np.exp(-12 * ((x - 0.9) ** 2 + (y - 0.5) ** 2))[..., None]
    picture = [40, 60, 140] + y[..., None] * [300, 110, -90] + glow * [90, 130, 60]
    for i, colour in enumerate([[110, 60, 100], [50, 60, 70], [20, 70, 40]]):
        hill = y > 0.6 + 0.12 * i + 0.05 * np.sin((5 + 2 * i) * x + 2 * i)
        picture[hill] = (colour * (1.7 - y[..., None]) + 40 * glow)[hill]
    return picture.clip(0, 255).astype(np.uint8)


image = plt.imread(sys.argv[1]) if sys.argv[1:] else sunset()
_, axes = plt.subplots(1, 3, figsize=(9, 2.5), layout="constrained")
for ax, n_colors in zip(axes, [None, 12, 4], strict=True):
    ax.imshow(segment_colors(image, n_colors) if n_colors else image)
    ax.set(title=f"{n_colors} colours" if n_colors else "original", xticks=[], yticks=[])
plt.show()
