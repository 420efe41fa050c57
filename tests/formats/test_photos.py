import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from fddb360_datasets import Fddb360Error, limits
from fddb360_datasets.formats.images import photo_file


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "bmp"])
@given(size=st.tuples(st.integers(64, 300), st.integers(64, 300)), orientation=st.integers(1, 8))
def test_a_photo_is_read_upright_and_reduced(suffix, size, orientation, monkeypatch):
    monkeypatch.setattr(limits, "IMAGE_SIDE", 70)
    stored, path = Image.new("RGB", size), Path(f"a.{suffix}")
    stored.paste("white", (0, 0, size[0] // 2, size[1] // 4))
    stored.getexif()[0x0112] = 1 if suffix == "bmp" else orientation
    stored.save(path, exif=stored.getexif())
    upright = ImageOps.exif_transpose(stored)

    photo = pickle.loads(pickle.dumps(photo_file(path, "a")))
    pixels = photo.pixels()
    assert pixels.shape == (*photo.size[::-1], 3)
    assert 35 < max(photo.size) <= 70
    white = Image.fromarray(pixels[..., 0] > 127).getbbox()
    np.testing.assert_allclose(white, np.divide(upright.getbbox(), photo.reduction), atol=1.5)


def test_our_limit_on_pixels_holds_and_pillows_is_left_as_it_was(monkeypatch):
    Image.new("L", (5000, 30)).save("a.tif")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert photo_file(Path("a.tif"), "a").pixels().shape == (15, 2500, 3)
    assert Image.MAX_IMAGE_PIXELS == 1000
    monkeypatch.setattr(limits, "PHOTO_PIXELS", 100_000)
    with pytest.raises(Fddb360Error, match="5000 × 30 pixels; the limit is 100,000"):
        photo_file(Path("a.tif"), "a")


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize(("size", "step"), [((64, 48), 4), ((67, 50), 4), ((99, 81), 16)])
def test_each_pixel_of_a_step_is_the_mean_of_its_own(suffix, orientation, size, step):
    x, y = np.meshgrid(*map(np.arange, size))
    stored = Image.fromarray(np.dstack([2 * x, 3 * y, x + y]).astype(np.uint8))
    stored.getexif()[0x0112] = orientation
    stored.save(path := Path(f"a.{suffix}"), exif=stored.getexif(), quality=100, subsampling=0)
    photo = photo_file(path, "a")
    width, height = (side // step for side in photo.size)
    blocks = photo.pixels()[: height * step, : width * step].reshape(height, step, width, step, 3)
    found = photo.pixels(step)[:height, :width]
    np.testing.assert_allclose(found, blocks.mean(axis=(1, 3)), atol=2)
