from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor

from fddb360_datasets import Camera, through_lens
from fddb360_datasets.sheets import camera as sheets
from fddb360_datasets.sheets import drawing
from tests.support import fddb360, refusal

LENS = "K: [150, 0, 320, 0, 150, 180, 0, 0, 1]\nD: [0, 0, 0, 0]\nDIM: [640, 360]"


@pytest.fixture(autouse=True)
def files(isolated):
    Path("lens.yaml").write_text(LENS)
    Image.new("RGB", (320, 180), "navy").save("frame.png")
    Image.new("RGB", (320, 240), "navy").save("other.png")


def test_the_edge_of_the_field_is_drawn_on_the_disc():
    args = "--camera", "equisolid:190", "--size", "500x400", "--disc", "250,200,150"
    assert fddb360("show", *args, "--out", "field.png") == 0
    green = (np.array(Image.open("field.png")) == ImageColor.getrgb(drawing.FACE)).all(axis=2)
    assert np.ptp(np.nonzero(green), axis=1) == pytest.approx([600, 600], abs=8)


@pytest.mark.slow
def test_a_calibration_fits_a_smaller_frame_and_says_what_was_read(capsys):
    args = "--camera", "lens.yaml", "--mount", "-30", "--fov", "170"
    assert fddb360("show", "frame.png", *args) == 0
    assert "320 x 180, centre (160.2, 90.2), field 170.0°, mount -30°" in capsys.readouterr().out
    page = np.array(Image.open("fddb360-sheet.png"))
    assert (page[600:] == (0, 0, 128)).all(axis=2).mean() > 0.3  # the windows' views


@pytest.mark.parametrize("fov", [60, 360])
def test_the_sheet_shows_what_a_detector_gets(monkeypatch, fov):
    frame = np.random.default_rng(0).integers(0, 256, (180, 320, 3), np.uint8)
    Image.fromarray(frame).save("frame.png")
    drawn, given, tiles = [], [], sheets.window_tiles
    monkeypatch.setattr(sheets, "window_tiles", lambda views: drawn.extend(views) or tiles(views))
    args = f"--camera lens.yaml --mount -30 --fov 170 --window-fov {fov} --window-side 64"
    assert fddb360("show", "frame.png", *args.split()) == 0
    camera = Camera.from_file("lens.yaml", mount=-30, fov=170)
    through_lens(given.append, camera, window_fov=fov, window_side=64)(frame)
    assert given and all(np.array_equal(*pair) for pair in zip(drawn, given, strict=True))


@pytest.mark.parametrize(
    "args, message",
    [
        ("other.png --camera lens.yaml", "lens.yaml is for frames of 640 × 360"),
        ("absent.png --camera lens.yaml", "absent.png"),
        ("lens.yaml --camera lens.yaml", "no image or video"),
        ("frame.png --camera lens.yaml --out frame.png", "frame.png"),
        ("--camera absent.yaml", "absent.yaml: cannot read"),
        ("--camera equidistant", "MODEL:FOV"),
        ("--camera fisheye:180", "equisolid"),
        ("--camera equidistant:180 --fov 170", "--fov is for a calibration file"),
        ("--camera lens.yaml --disc 1,2,3", "--disc is for MODEL:FOV"),
        ("--camera lens.yaml --mount roof", "--mount takes"),
        ("--window-fov 360", "--window-fov needs --camera"),
        ("--camera lens.yaml --window-fov 200", "--window-fov takes"),
        ("--mount ceiling", "needs --camera"),
    ],
)
def test_refusals(capsys, args, message):
    assert message in refusal(capsys, "show", *args.split())
    assert not Path("fddb360-sheet.png").exists()
