"""Runs every example. With --save, it also writes their pictures to docs/images."""

import io
import runpy
import sys
import warnings
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).parents[1]

save = "--save" in sys.argv
plt.switch_backend("agg")
warnings.simplefilter("error")
warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")

for script in sorted((ROOT / "examples").glob("*.py")):
    print(f"\n{script.name}")
    sys.argv = [str(script)]
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise
    for figure in map(plt.figure, plt.get_fignums()):
        figure.savefig(ROOT / "docs" / "images" / f"{script.stem}.png" if save else io.BytesIO(), dpi=90)
    plt.close("all")
