"""Measures k-means on a Dask cluster, and fits of a file larger than the memory allowed.

    python asv_benchmarks/beyond_memory.py [cluster] [file]

They start processes of their own, which asv does not allow for. `cluster` needs dask-ml, and 10 GB.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from covey import cluster, decomposition, distributed, ensemble, mixture

K, STEPS, BLOCK = 32, 20, 1_250_000  # blocks of 100 MB, near the size that Dask picks
ALLOWED = 600_000_000  # bytes


def groups(n, d, seed):
    """Rows about 40 overlapping centres, the same whatever the seed."""
    rng = np.random.default_rng(seed)
    return 1.5 * np.random.default_rng(0).normal(size=(40, d))[rng.integers(40, size=n)] + rng.normal(size=(n, d))


def best_fit(model, X, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        model.fit(X)
        times.append(time.perf_counter() - start)
    return min(times)


def on_a_cluster(n, with_peer):
    import dask.array as da
    from dask import delayed
    from dask.distributed import Client, wait

    options, seeds = {"init": groups(K, 10, 0), "max_iter": STEPS, "tol": 0}, range(1, n // BLOCK + 1)
    spread, alone = distributed.KMeans(K, **options), cluster.KMeans(K, **options)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        X = da.concatenate([da.from_delayed(delayed(groups)(BLOCK, 10, seed), (BLOCK, 10), float) for seed in seeds])
        wait(X := X.persist())
        seconds = {"covey on two workers": best_fit(spread, X, 2)}
        if with_peer:
            from dask_ml.cluster import KMeans

            seconds["dask-ml on two workers"] = best_fit(KMeans(K, **options), X, 1)
    X = np.empty((n, 10))
    for part, seed in zip(np.split(X, len(seeds)), seeds, strict=True):
        part[:] = groups(BLOCK, 10, seed)
    seconds["covey on one machine"] = best_fit(alone, X, 2)
    gap = np.abs(spread.cluster_centers_ - alone.cluster_centers_).max()
    print(f"{n:,} x 10, k = {K}, {spread.n_iter_} steps; the centres differ by {gap:.0e}")
    for name, value in seconds.items():
        print(f"  {name:24}{value:7.2f} s")


def fit_within_limit(model, path):
    """The limit is on what the process allocates, libraries included. Pages of a read-only file are not that."""
    resource.setrlimit(resource.RLIMIT_DATA, (ALLOWED, ALLOWED))
    warnings.simplefilter("ignore")
    print(f"  {type(model).__name__:24}{best_fit(model, np.load(path, mmap_mode='r'), 1):7.2f} s", flush=True)


def from_a_file(d=64):
    models = [
        cluster.KMeans(K, max_iter=STEPS, random_state=0),
        cluster.MiniBatchKMeans(K, random_state=0),
        mixture.GaussianMixture(8, covariance_type="diag", max_iter=STEPS, random_state=0),
        decomposition.PCA(8),
        cluster.Birch(threshold=9, n_clusters=K),
        ensemble.IsolationForest(contamination=0.01, random_state=0),
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "X.npy"
        X = np.lib.format.open_memmap(path, "w+", float, (4 * ALLOWED // (8 * d), d))
        for seed, part in enumerate(np.array_split(X, 100)):
            part[:] = groups(len(part), d, seed)
        X.flush()
        print(f"{len(X):,} x {d} in a file of {X.nbytes / 1e9} GB, with {ALLOWED / 1e9} GB allowed")
        for model in models:
            process = multiprocessing.get_context("spawn").Process(target=fit_within_limit, args=(model, path))
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(f"{model} failed.")


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["cluster", "file"]
    if "cluster" in wanted:
        on_a_cluster(5_000_000, with_peer=True)
        on_a_cluster(50_000_000, with_peer=False)
    if "file" in wanted:
        from_a_file()
