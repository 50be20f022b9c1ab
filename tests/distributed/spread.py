"""Rows in the forms that Dask holds them in."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd


def uneven(X):
    """Eleven blocks, so that the tree of merges has two levels: some empty, one of a single row."""
    cuts = (len(X) * np.array([0, 0.3, 0.3, 0.35, 0.5, 0.6, 0.7, 0.8, 0.9])).astype(int)
    parts = np.split(X, sorted([*cuts, cuts[3] + 1]))
    return da.concatenate([da.from_array(part, chunks=-1) for part in parts]).rechunk({0: tuple(map(len, parts))})


def unknown(X):
    padded = da.from_array(np.concatenate([X, X]), chunks=(len(X) // 3 + 1, *[1] * (X.ndim - 1)))
    return padded[da.arange(2 * len(X), chunks=len(X) // 3 + 1) < len(X)]


def table(X):
    return pd.DataFrame(X).add_prefix("c")


def frame(X):
    padded = dd.from_pandas(table(np.concatenate([X, X])).assign(kept=np.arange(2 * len(X)) < len(X)), npartitions=5)
    return padded[padded.kept].drop(columns="kept")


FORMS = {"uneven": uneven, "unknown": unknown, "frame": frame}
