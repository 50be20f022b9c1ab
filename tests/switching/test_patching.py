"""Unchanged scikit-learn code runs on covey, and the rest of scikit-learn is as it was."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

import pytest
import sklearn.cluster
import sklearn.metrics.cluster
from helpers import assert_identical, blobs, if_thorough
from IPython import InteractiveShell
from joblib import Parallel, delayed
from listed import PUBLIC
from sklearn.decomposition import FactorAnalysis
from sklearn.feature_selection import mutual_info_classif
from sklearn.manifold import MDS
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.preprocessing import KBinsDiscretizer

import covey
import covey.cluster
from covey._switching.patch import counterparts

X = blobs(90, 4, centres=3)
Y = X[:, 0] > X[:, 0].mean()


@pytest.fixture(autouse=True)
def _unpatched_afterwards():
    yield
    covey.unpatch_sklearn()


def in_scikit_learns_place():
    packages = {thing.__module__.replace("covey", "sklearn") for _, thing in counterparts().values()}
    return {
        thing for package in packages for thing in PUBLIC if getattr(import_module(package), thing.__name__, 0) is thing
    }


def test_every_shared_name_is_replaced_and_put_back():
    original, path = sklearn.cluster.KMeans, sys.path.copy()
    for _ in range(2):
        covey.patch_sklearn()
    assert in_scikit_learns_place() == {ours for _, ours in counterparts().values()}
    assert sklearn.metrics.cluster.silhouette_score.__module__ == "covey.metrics"
    assert not hasattr(sklearn.cluster, "ClusterSimilarity")
    covey.unpatch_sklearn()
    assert in_scikit_learns_place() == set()
    assert (sklearn.cluster.KMeans, sys.path) == (original, path)


def others_answers():
    return [
        sklearn.cluster.OPTICS().fit_predict(X),
        sklearn.cluster.BisectingKMeans(3, random_state=0).fit_predict(X),
        sklearn.cluster.FeatureAgglomeration().fit_transform(X),
        sklearn.cluster.SpectralBiclustering(2, random_state=0).fit(X**2).row_labels_,
        KNeighborsClassifier().fit(X, Y).predict(X),
        NeighborhoodComponentsAnalysis(2, init="pca", max_iter=2, random_state=0).fit_transform(X, Y),
        MDS(init="classical_mds", n_init=1, max_iter=5).fit_transform(X),
        FactorAnalysis(1).fit_transform(X),
        KBinsDiscretizer(3, encode="ordinal", strategy="kmeans").fit_transform(X),
        mutual_info_classif(X, Y, random_state=0),
    ]


def test_other_estimators_are_unchanged():
    before = others_answers()
    covey.patch_sklearn()
    assert_identical(others_answers(), before)


def test_pickles_keep_their_library():
    theirs = sklearn.cluster.KMeans(3).fit(X)
    earlier = pickle.dumps(theirs)
    covey.patch_sklearn()
    assert type(pickle.loads(earlier)) is type(pickle.loads(pickle.dumps(theirs))) is type(theirs)
    ours = pickle.dumps(sklearn.cluster.KMeans(3).fit(X))
    covey.unpatch_sklearn()
    assert type(pickle.loads(ours)) is covey.cluster.KMeans


def library_in_use():
    return import_module("sklearn.cluster").KMeans.__module__.partition(".")[0]


def in_workers():
    return set(Parallel(2)(delayed(eval)("__import__('sklearn.svm').svm.OneClassSVM.__module__") for _ in range(2)))


def test_workers_follow_the_patch():
    covey.patch_sklearn()
    assert in_workers() == {"covey.svm"}
    search = GridSearchCV(sklearn.cluster.KMeans(random_state=0), {"n_clusters": [2, 3]}, cv=2, n_jobs=2).fit(X)
    assert (type(search.best_estimator_), search.best_params_) == (covey.cluster.KMeans, {"n_clusters": 3})


@pytest.mark.thorough
def test_earlier_workers_and_spawned_ones_follow_the_patch():
    assert in_workers() == {"sklearn.svm._classes"}
    covey.patch_sklearn()
    assert in_workers() == {"covey.svm"}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(library_in_use).result() == "covey"
    covey.unpatch_sklearn()
    assert in_workers() == {"sklearn.svm._classes"}


def test_the_ipython_extension(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    shell = InteractiveShell(ipython_dir=str(tmp_path))
    for magic, library in ("%load_ext", "covey"), ("%unload_ext", "sklearn"):
        shell.run_cell(f"{magic} covey\nfrom sklearn.cluster import KMeans").raise_error()
        assert shell.user_ns["KMeans"].__module__.startswith(library)


PROGRAM = """
import pickle, sys
import beside
from sklearn.decomposition import PCA

class Own: ...

if __name__ == "__main__":
    print(PCA.__module__, sys.argv[1:], type(pickle.loads(pickle.dumps(Own()))) is Own)
    sys.exit(7)
"""


def run_covey(*arguments, folder):
    return subprocess.run([sys.executable, "-m", "covey", *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(("program", "folder"), [(["code/job.py"], "."), if_thorough(["-m", "job"], "code")])
def test_a_program_runs_as_under_python(program, folder, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "job.py").write_text(PROGRAM)
    (tmp_path / "code" / "beside.py").touch()
    done = run_covey(*program, "--help", "-m", "--", "a b", folder=tmp_path / folder)
    assert (done.returncode, done.stdout) == (7, "covey.decomposition ['--help', '-m', '--', 'a b'] True\n")


def test_a_missing_program_is_named(tmp_path):
    done = run_covey("absent.py", folder=tmp_path)
    assert done.returncode == 2
    assert "no file 'absent.py'" in done.stderr
