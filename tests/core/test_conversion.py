import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from covey._core.conversion import is_long_mixed_frame
from covey._core.validation import check_rows
from covey.cluster import KMeans

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "q", "Q", ">i4"]
LAYOUTS = {
    "C": lambda X: X,
    "Fortran": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1],
    "strided": lambda X: X[:, ::2],
    "repeated": lambda X: np.broadcast_to(X[0], X.shape),
    "one row": lambda X: X.reshape(1, -1)[:, ::2],
    "one column": lambda X: X.reshape(-1, 1)[::2],
}


def any_bits(dtype, *shape):
    return (
        np.random.default_rng(0).integers(256, size=(*shape, np.dtype(dtype).itemsize), dtype="u1").view(dtype)[..., 0]
    )


@pytest.mark.parametrize("dtype", [*INTEGERS, "?"])
def test_large_arrays_of_whole_numbers_become_what_numpy_makes_them(dtype):
    X = any_bits(dtype, 12_001, 91)
    for layout in LAYOUTS.values():
        assert_array_equal(check_rows(layout(X)).matrix, layout(X).astype(np.float64), strict=True)


def mixed_frame(*dtypes):
    return pd.DataFrame({f"x{j}": (np.arange(20_001) * (j + 1) % 97).astype(dtype) for j, dtype in enumerate(dtypes)})


def test_a_long_mixed_frame_keeps_its_values_and_names():
    frame = mixed_frame("f8", "?", "f4", *INTEGERS[:8]).iloc[::-1]
    assert is_long_mixed_frame(frame)
    assert_array_equal(check_rows(frame).matrix, frame.to_numpy(np.float64), strict=True)
    model = KMeans(2, random_state=0).fit(frame)
    assert list(model.feature_names_in_) == list(frame)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="NaN"):
        model.predict(frame.assign(x0=np.nan))


@pytest.mark.parametrize(
    ("dtypes", "expected"), [(("f4", "i1"), "f4"), (("f4", "i4"), "f8"), (("f2", "i1"), "f8"), (("?", "u1"), "f8")]
)
def test_a_frames_float_type_does_not_depend_on_its_length(dtypes, expected):
    frame = mixed_frame(*dtypes)
    assert check_rows(frame).dtype == check_rows(frame[:9]).dtype == expected
