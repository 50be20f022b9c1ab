"""Runs the benchmarks on the installed covey, and writes the tables and chart of docs/performance.md.

python asv_benchmarks/report.py [--reuse]
"""

import argparse
import importlib
import itertools
import json
import math
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import matplotlib.pyplot as plt
from benchmarks.common import DATASETS, PEER

from covey._core.threads import thread_limit
from covey._simd._dispatch import active

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "performance.md"
GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)
COLOURS = [
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#000000",
]  # Okabe and Ito's, safe for colour blindness


def asv(*arguments):
    subprocess.run([sys.executable, "-m", "asv", *arguments], cwd=HERE, check=True)


def read_results():
    """The newest run's machine, and for each benchmark module {call: {parameters: {kind: value}}}."""
    newest = max((HERE / ".asv" / "results").glob("*/*existing*.json"), key=lambda path: path.stat().st_mtime)
    saved, modules = json.loads(newest.read_text()), {}
    for name, columns in saved["results"].items():
        module, cls, kind = name.split(".")
        title = getattr(importlib.import_module(f"benchmarks.{module}"), cls).__doc__
        record = dict(zip(saved["result_columns"], columns, strict=False))
        for parameters, value in zip(itertools.product(*record["params"]), record["result"], strict=True):
            if value is not None and not math.isnan(value):
                place = modules.setdefault(module, {}).setdefault(title, {})
                for parameter in parameters:
                    place = place.setdefault(parameter.strip("'"), {})
                place[kind] = value
    return saved["params"], modules


def speed_up(by_library, over="sklearn"):
    return by_library[over]["time_call"] / by_library["covey"]["time_call"]


def table_row(title, data, by_library):
    ours, theirs = by_library["covey"], by_library["sklearn"]
    megabytes = (max(each["peakmem_call"] - each["peakmem_setup"], 0) / 1e6 for each in (ours, theirs))
    cells = [
        title,
        data,
        f"{float(format(1e3 * ours['time_call'], '.3g')):g}",
        f"{speed_up(by_library):.1f}x",
        f"{speed_up(by_library, PEER):.1f}x" if PEER in by_library else "",
        "{:.0f} / {:.0f}".format(*megabytes),
        f"{ours['track_quality'] / theirs['track_quality']:.4f}",
    ]
    return "| " + " | ".join(cells) + " |"


def growth_row(title, by_rows):
    (few, small), (many, large) = by_rows.items()
    cells = [
        title,
        f"{int(few):,}: {small['time_fit']:.2f} s",
        f"{int(many):,}: {large['time_fit']:.2f} s",
        f"{large['time_fit'] / small['time_fit']:.1f}x",
        f"{large['peakmem_fit'] / 1e9:.2f} GB",
    ]
    return "| " + " | ".join(cells) + " |"


def write_page(machine, figures, growth):
    peers = ["scikit-learn", *([PEER] if PEER in str(figures) else [])]
    lines = [
        f"Measured on {machine['cpu']} with {thread_limit()} threads and {active()} instructions, under "
        f"{machine['os'].split()[0]}, against {' and '.join(f'{name} {version(name)}' for name in peers)}.",
        "",
        "![Each call's speed-up over scikit-learn, on each data set](performance.png)",
        "",
        "| Call | Data | covey, ms | Over scikit-learn | Over AOCL | Extra MB, covey / scikit-learn | Loss ratio |",
        "|---|---|--:|--:|--:|--:|--:|",
        *(table_row(title, data, each) for title, rows in figures.items() for data, each in rows.items()),
        "",
        "On 2-D points at equal density, or on the pixels of a photograph:",
        "",
        "| Fit | Rows | Ten times the rows | Time ratio | Peak of the whole process |",
        "|---|--:|--:|--:|--:|",
        *(growth_row(title, by_rows) for title, by_rows in sorted(growth.items())),
    ]
    PAGE.write_text(GENERATED.sub(lambda _: "\n".join(lines) + "\n", PAGE.read_text()))


def draw_chart(figures):
    figure, axes = plt.subplots(figsize=(10, 1 + 0.4 * len(figures)), layout="constrained")
    for i, (data, colour, marker) in enumerate(zip(DATASETS, COLOURS, "osD^v", strict=True)):
        ratios = [speed_up(rows[data]) if data in rows else math.nan for rows in figures.values()]
        heights = [row + 0.1 * (i - 2) for row in range(len(figures))]
        axes.scatter(ratios, heights, color=colour, marker=marker, s=28, label=data, zorder=2)
    axes.set_yticks(range(len(figures)), [title.replace("`", "") for title in figures])
    axes.set_xscale("log")
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000], [f"{tick}x" for tick in ticks])
    axes.set_xlabel("scikit-learn's time over covey's")
    axes.axvline(1, color="grey")
    axes.grid(color="0.9")
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=len(DATASETS), frameon=False)
    figure.savefig(PAGE.with_suffix(".png"), dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reuse", action="store_true", help="write the page from the last run")
    if not parser.parse_args().reuse:
        commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=HERE, text=True).strip()
        asv("machine", "--yes")
        asv("run", "--python=same", "--set-commit-hash", commit)
    machine, modules = read_results()
    growth = modules.pop("scaling")
    figures = dict(sorted(call for calls in modules.values() for call in calls.items()))
    figures = {title: rows for title, rows in figures.items() if "sklearn" in rows["iris"]}  # others are only tracked
    write_page(machine, figures, growth)
    draw_chart(figures)
