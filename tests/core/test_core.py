from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import blobs
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import RandomState
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import covey
from covey._core._rows import Rows
from covey._core.memory import memory_limit, require_memory
from covey._core.random import RowSampler, random_stream
from covey._core.threads import one_blas_thread, thread_limit
from covey._linalg._moments import column_means, column_variances
from covey._simd._dispatch import active
from covey.cluster import KMeans


def test_show_config(capsys):
    covey.show_config()
    shown = capsys.readouterr().out
    for fact in f"covey {covey.__version__}", f"instruction set: {active()}", f"threads: {thread_limit()}":
        assert fact in shown


@given(st.integers(1, 3000), st.integers(1, 500), st.booleans(), st.integers(0, 1000))
def test_the_sampler_draws_what_numpy_does(n, size, weighted, seed):
    weights = np.random.default_rng(seed).random(n) ** 8 if weighted else np.ones(n)
    drawn = RowSampler(n, weights if weighted else None).draw(RandomState(seed), size)
    assert_array_equal(drawn, RandomState(seed).choice(n, size, p=weights / weights.sum()))


@pytest.mark.parametrize("n", [1000, 4099, 1_000_003])
def test_points_at_the_ends_of_rows_fall_as_in_numpy(n):
    ends = np.full(n, 1 / n).cumsum()
    ends /= ends[-1]
    points = np.concatenate([ends[:-1], np.nextafter(ends, 0), np.arange(n) / n])
    stream = SimpleNamespace(random_sample=lambda size: points)
    assert_array_equal(RowSampler(n, None).draw(stream, len(points)), ends.searchsorted(points, side="right"))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "size"), [(20, 20), (1000, 31), (5000, 3)])
@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64])
@pytest.mark.filterwarnings("error")
def test_distinct_rows_are_numpys_and_leave_the_stream_where_it_does(n, size, weighted, bits):
    weights = np.random.default_rng(0).random(n) ** 8 if weighted else np.ones(n)
    for seed in range(30):
        ours, theirs = RandomState(bits(seed)), RandomState(bits(seed))
        drawn = RowSampler(n, weights if weighted else None).draw_distinct(ours, size)
        assert_array_equal(drawn, theirs.choice(n, size, replace=False, p=weights / weights.sum()))
        assert ours.random_sample() == theirs.random_sample()


def test_reused_streams_start_afresh_and_nest():
    with random_stream(1) as stream:
        stream.standard_normal()  # which leaves a second value cached
    with random_stream(2) as outer, random_stream(np.int64(3)) as inner:
        assert outer.standard_normal() == RandomState(2).standard_normal()
        assert inner.standard_normal() == RandomState(3).standard_normal()


@given(st.integers(1, 300), st.integers(1, 20), st.sampled_from([0, 1.7e9]), st.booleans())
def test_moments(n, d, offset, sparse):
    X = blobs(n, d) * (blobs(n, d, seed=1) > 0) + offset
    assert_allclose(column_variances(Rows(sp.csr_array(X) if sparse else X)), (X - offset).var(axis=0), rtol=1e-9)
    assert_array_equal(column_means(Rows(np.asfortranarray(X))), X.mean(axis=0))


def test_the_memory_guard_gives_the_size_and_an_alternative():
    require_memory(int(min(memory_limit(), 1e9)), "This", "Do less.")
    with pytest.raises(MemoryError, match=r"That would take 1,000,000.0 GB.* Do less\."):
        require_memory(10**15, "That", "Do less.")


def test_results_that_cannot_fit_are_refused():
    model = KMeans(1).fit([[0.0], [1.0]])
    model.cluster_centers_ = many = np.zeros((5_000_000, 1))
    with pytest.raises(MemoryError, match="use predict"):
        model.transform(many)
    with pytest.raises(MemoryError, match="fewer clusters"):
        KMeans(100_000).fit(sp.eye_array(100_000, 2**30, format="csr"))


def test_offsets_past_32_bits(tmp_path):
    """Rows whose values lie over 2**31 elements apart, in a file that is nearly all holes."""
    X = blobs(200, 4).astype(np.float32)
    far_apart = np.memmap(tmp_path / "holes", np.float32, "w+", shape=(200, 12_000_000))[:, :4]
    far_apart[:] = X
    ours, plain = (KMeans(5, random_state=0).fit(data) for data in (far_apart, X))
    assert_array_equal(ours.cluster_centers_, plain.cluster_centers_)
    assert_array_equal(ours.transform(far_apart), plain.transform(X))


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_gets_its_threads_back_when_the_last_user_leaves():
    with threadpool_limits(2, user_api="blas"):
        with one_blas_thread:
            with one_blas_thread:
                pass
            assert blas_threads() == {1}
        assert blas_threads() == {2}


def test_one_thread_can_lift_the_blas_limit_that_another_set():
    before = blas_threads()
    with ThreadPoolExecutor(1) as other:
        for _ in range(2):
            other.submit(one_blas_thread.__enter__).result()
            assert blas_threads() == {1}
            one_blas_thread.__exit__()
            assert blas_threads() == before


@given(st.integers(1, 700), st.integers(1, 140), st.sampled_from("fd"), st.sampled_from([1, -1, 2]), st.booleans())
def test_rows_in_row_order_keep_their_bits_by_definition(n, d, dtype, step, scanned):
    limits = np.finfo(dtype)
    values = [0.0, -0.0, limits.smallest_subnormal, -limits.max, *np.random.default_rng(0).normal(size=99)]
    X = np.asfortranarray(np.random.default_rng(n).choice(values, (n, d)), dtype)[::step, ::step]
    given_rows = Rows(X, scanned)
    rows = given_rows.in_row_order()
    assert rows.matrix.tobytes() == X.tobytes()
    assert rows is given_rows or (rows.matrix.flags.c_contiguous and rows.largest == np.abs(X).max())
