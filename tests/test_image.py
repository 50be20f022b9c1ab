import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.datasets import load_sample_image

from covey.image import segment_colors

PHOTO = load_sample_image("flower.jpg")
DTYPES = ["u1", "i1", "u2", ">u2", "i8", "f2", "f4", "f8", "?"]


@given(st.sampled_from(DTYPES), st.sampled_from([(), (1,), (2,), (3,), (4,)]), st.integers(1, 50), st.integers(1, 9))
def test_each_pixel_gets_the_mean_of_its_cluster(dtype, channels, side, k):
    rng = np.random.default_rng(side)
    image = (rng.integers(0, 3, (side, 30, *channels)) * 60).astype(dtype)[:, ::-1]
    before = image.copy()
    result, labels = segment_colors(image, k, return_labels=True)
    assert (result.shape, result.dtype, labels.shape) == (image.shape, image.dtype, image.shape[:2])
    assert_array_equal(image, before)
    assert labels.max() < k
    pixels, painted, labels = image.reshape(labels.size, -1), result.reshape(labels.size, -1), labels.ravel()
    if channels in [(2,), (4,)]:
        assert_array_equal(painted[:, -1], pixels[:, -1])
        seen = pixels[:, -1] != 0
        pixels, painted, labels = pixels[seen, :-1], painted[seen, :-1], labels[seen]
    for label in np.unique(labels):
        mean = pixels[labels == label].mean(axis=0, dtype=float)
        assert_allclose(painted[labels == label] - mean, 0, atol=0.04 if image.dtype.kind == "f" else 0.5 + 1e-4)


def test_it_is_as_good_as_clustering_every_pixel():
    pixels = PHOTO[::3, ::3].astype(float)
    error = np.square(segment_colors(pixels, 8) - pixels).sum()
    assert error < 1.05 * KMeans(8, random_state=0).fit(pixels.reshape(-1, 3)).inertia_


def test_bytes_wider_integers_and_pillow_agree():
    expected = segment_colors(PHOTO.astype(np.int16), 6)
    assert_array_equal(segment_colors(PHOTO, 6), expected)
    assert_array_equal(segment_colors(Image.fromarray(PHOTO), 6), expected)


def test_an_image_of_few_colours_is_copied():
    image = segment_colors(PHOTO, 4)
    again = segment_colors(image, 99)
    assert_array_equal(again, image, strict=True)
    assert not np.shares_memory(again, image)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (PHOTO[0, :, 0], "shape"),
        (PHOTO[:0], "shape"),
        (PHOTO.transpose(2, 0, 1), "channels last"),
        (np.full((3, 3), np.nan), "image contains NaN"),
        (Image.fromarray(PHOTO[:9]).convert("P"), "mode 'P'"),
        ("flower.jpg", "array of numbers"),
    ],
)
def test_bad_images(image, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        segment_colors(image, 2)
