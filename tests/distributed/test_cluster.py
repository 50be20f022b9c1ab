"""A real cluster: worker processes on this machine's loopback address."""

import os
import pickle
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from helpers import assert_equal_to_rounding, if_thorough
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.callback import FitCallback
from spread import frame, table, uneven
from test_estimators import MODELS, X, answers, on_one_machine

from covey._core._pool import thread_limit
from covey.distributed import PCA, KMeans, _partition

# Dask closes its sockets and pipes late, and says so.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
NAMES = ["KMeans", "GaussianMixture-full", "PCA", "IsolationForest", "DBSCAN"]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("name", NAMES)
def test_same_as_one_machine(client, name):
    expected = answers(on_one_machine(MODELS[name]).fit(X), X)
    assert_equal_to_rounding(answers(clone(MODELS[name]).fit(frame(X)), frame(X)), expected, rtol=1e-11)
    assert not any(client.run(lambda: len(_partition._kept)).values())


def test_a_block_with_nan_gets_the_ordinary_error(client):
    with pytest.raises(ValueError, match="X contains NaN"):
        KMeans().fit(uneven(np.vstack([X, [0, 0, 0, np.nan]])))


def test_each_task_keeps_to_its_share_of_the_threads(client):
    def allow_many():
        from covey._core._pool import set_thread_limit

        set_thread_limit(6)
        return thread_limit(), len(os.listdir("/proc/self/task"))

    rows = da.random.default_rng(0).normal(size=(400_000, 8), chunks=(200_000, 8)).persist()
    rows.sum().compute()
    before = client.run(allow_many)
    KMeans(20, max_iter=2).fit(rows).transform(rows).sum().compute()
    for worker, (limit, threads) in client.run(allow_many).items():
        assert threads - before[worker][1] < limit - 1  # Dask may start one of its own


def test_models_load_and_predict_without_dask(client):
    models = [clone(MODELS[name]).fit(frame(X)) for name in NAMES]
    program = (
        "import pickle, sys; sys.modules['dask'] = sys.modules['distributed'] = None;"
        "methods, X = pickle.load(sys.stdin.buffer); pickle.dump([method(X) for method in methods], sys.stdout.buffer)"
    )
    methods = [model.transform if isinstance(model, PCA) else model.predict for model in models]
    job = pickle.dumps((methods, table(X)))
    done = subprocess.run([sys.executable, "-c", program], input=job, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for method, found in zip(methods, pickle.loads(done.stdout), strict=True):
        assert_array_equal(found, method(table(X)))


class EndsAWorker(FitCallback):
    def __init__(self, client):
        self.client, self.steps, self.ended = client, 0, None

    setup = teardown = on_fit_task_begin = lambda self, estimator, context: None

    def on_fit_task_end(self, estimator, context):
        self.steps += 1
        if self.steps == 2:
            worker = max(held := self.client.has_what(), key=lambda worker: len(held[worker]))
            os.kill(pid := self.client.run(os.getpid, workers=[worker])[worker], 9)
            self.ended = pid


@pytest.mark.parametrize("name", [NAMES[0], if_thorough(NAMES[1])])
def test_a_worker_that_dies_in_mid_fit_changes_nothing(client, name):
    client.wait_for_workers(2)
    expected, ender = answers(clone(MODELS[name]).fit(uneven(X)), X), EndsAWorker(client)
    model = clone(MODELS[name]).set_callbacks(ender).fit(uneven(X))
    assert model.n_iter_ > 2
    assert ender.ended not in [None, *client.run(os.getpid).values()]
    assert_equal_to_rounding(answers(model, X), expected, rtol=1e-15)
