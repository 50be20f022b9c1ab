import gc
import os
from contextlib import nullcontext

# Idle threads of OpenMP and OpenBLAS would spin on the cores that other tests need.
os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_THREAD_TIMEOUT="4")

import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

matplotlib.use("agg")
settings.register_profile(
    "covey",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=HealthCheck,
)
settings.load_profile("covey")

# The tests with these words in their names hold each kernel to its definition or to scikit-learn.
QUICK = (
    "definition",
    "awkward",
    "float32",
    "same_answer",
    "same_alone",
    "whole_numbers",
    "products_",
    "counted_exactly",
)
TOO_SLOW = ("test_large_float32_rows", "test_sketch_of_float32", "test_mixtures.py::test_same_answer")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only the kernels' tests and saved models, for emulators")
    parser.addoption("--thorough", action="store_true", help="also the slow variants, and more awkward data")


def is_quick(item):
    if item.path.parent.name in ("contract", "distributed"):
        return item.originalname == "test_saved_models_load_whole"
    return any(word in item.name for word in QUICK) and not any(name in item.nodeid for name in TOO_SLOW)


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        items[:] = filter(is_quick, items)
    if not config.getoption("thorough"):
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]
    gc.freeze()  # or the collector would keep searching the tests and all that they import


@pytest.fixture(scope="module", autouse=True)
def blas_threads(request):
    """They only slow the reference answers while other tests run. The contract and the core are tested beside them."""
    with nullcontext() if request.path.parent.name in ("contract", "core") else threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session")
def thorough(pytestconfig):
    return pytestconfig.getoption("thorough")
