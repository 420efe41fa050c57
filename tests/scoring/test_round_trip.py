"""Whatever `detect` writes, `evaluate` reads with no further option: a perfect detector gets 1."""

import json
import tempfile
from contextlib import chdir, closing
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fddb360_datasets import (
    Camera,
    Fddb360Error,
    convert,
    detect,
    detect_frames,
    evaluate,
    rank,
    through_lens,
    write_submission,
)
from fddb360_datasets.formats.video import VideoWriter
from tests.detection.blobs import COLOURS, find, ray, scene
from tests.support import contents, fddb360

SIZE = 160, 120
CAMERA = Camera.ideal("equidistant", 180, SIZE, disc=(84, 60, 58), mount="ceiling")
NAMES = "a", "7", "007", "=b", "é f", "x.y", "cam/0", "#c"
BLOBS = st.lists(st.tuples(st.integers(0, 45), st.sampled_from(COLOURS)), max_size=3)
# How Pillow turns an upright photo into the stored pixels of each EXIF orientation.
STORING = {
    3: Image.Transpose.ROTATE_180,
    6: Image.Transpose.ROTATE_90,
    8: Image.Transpose.ROTATE_270,
}


def frame_of(blobs):
    """Each is its degrees off the axis and its colour. They stand a third of a turn apart."""
    placed = [(ray(25 + off, 120 * n + off), (20, 26), c) for n, (off, c) in enumerate(blobs)]
    return scene(CAMERA, placed)


def save_labels(images):
    """From each image's file name, pixels as they were labelled, and objects."""
    ids = count(1)
    labels = {
        "images": [
            {"id": place + 1, "file_name": name, "width": size[0], "height": size[1]}
            for place, (name, size, _) in enumerate(images)
        ],
        "annotations": [
            {
                "id": next(ids),
                "image_id": place + 1,
                "category_id": COLOURS.index(colour),
                "bbox": box,
            }
            for place, (_, _, objects) in enumerate(images)
            for colour, box in objects
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(COLOURS)],
    }
    Path("labels.json").write_text(json.dumps(labels))


def objects_in(pixels):
    return [(each["category_id"], each["bbox"].tolist()) for each in find(np.asarray(pixels))]


def save_photos(frames, orientation=1):
    """Those with a quarter turn are labelled in their stored pixels."""
    images = []
    for name, pixels in frames.items():
        photo, exif = Image.fromarray(pixels), Image.Exif()
        exif[274] = orientation
        stored = photo.transpose(STORING[orientation]) if orientation > 1 else photo
        Path("images", name).parent.mkdir(parents=True, exist_ok=True)
        stored.save(f"images/{name}.png", exif=exif)
        labelled = photo if orientation == 3 else stored
        images.append((f"{name}.png", labelled.size, objects_in(labelled)))
    save_labels(images)


def save_video(frames, step):
    Path("images").mkdir()
    with closing(VideoWriter(Path("images/clip.mp4"))) as writer:
        for number, pixels in enumerate(frames):
            writer.add(number / 25, pixels)
    numbered = list(enumerate(frames, 1))[::step]
    save_labels([(f"clip_{n:06}.jpg", SIZE, objects_in(pixels)) for n, pixels in numbered])


@settings(max_examples=30)
@given(
    frames=st.dictionaries(st.sampled_from(NAMES), BLOBS, min_size=1, max_size=5),
    kind=st.sampled_from([1, 3, 6, 8, "video"]),
    camera=st.booleans(),
    out=st.sampled_from(["found.json", "found.csv", "found.txt"]),
)
def test_photos_and_videos(frames, kind, camera, out):
    frames = {"first": [(10, "red")], **frames}
    frames = {name: frame_of(blobs) for name, blobs in frames.items()}
    detector = through_lens(find, CAMERA, window_side=128) if camera else find
    chosen = "red" if out.endswith(".txt") else None  # which holds one class
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if kind == "video":
            save_video(list(frames.values()), step=2)
        else:
            save_photos(frames, kind)
        run = detect_frames(detector, "images", out=out, class_name=chosen)
        for found in (out, run):
            result = evaluate(found, truth="labels.json", class_name=chosen)
            assert result.ap == pytest.approx(1) and result.best_f1.f1 == 1
            assert result.left_out["images_left_out"] == 0 and not result.truth.subset_of
            assert result.truth.origin.camera == (CAMERA if camera else None)


@pytest.mark.parametrize("protocol", ["rotated", "upright"])
@pytest.mark.parametrize("out", ["found.json", "found.csv"])
def test_rotated_labels(protocol, out):
    pixels = frame_of([(5, "red"), (30, "green"), (40, "red")])
    save_photos({"a": pixels})
    found = (detector := through_lens(find, CAMERA, window_side=128))(pixels)
    save_labels([("a.png", SIZE, list(zip(found.classes, found.rotated.tolist(), strict=True)))])
    detect_frames(detector, "images", out=out)
    result = evaluate(out, truth="labels.json", protocol=protocol)
    assert (result.ap, result.coco()["mAP"]) == pytest.approx((1, 1)) and len(found) == 3


@pytest.mark.slow
@pytest.mark.parametrize("out", ["found.json", "found.csv"])
def test_a_converted_dataset(out, capsys):
    photos = {name: np.full((120, 120, 3), 70, np.uint8) for name in "abcd"}
    for place, pixels in enumerate(photos.values()):
        pixels[40:80, 45:75, place % 3] = 255
    save_photos(photos)
    store = convert("labels.json", "store", camera=CAMERA.resized((480, 360)), workers=1)
    command = "detect", "--detector", "tests.detection.blobs:find", "--dataset", "store"
    assert fddb360(*command, "--out", out, "--workers", 1) == 0
    assert evaluate(out, "store").ap == pytest.approx(1)
    run = detect(through_lens(find, store.camera), "store", class_name="warm=red")
    write_submission(out, run, run.description)
    for protocol in ("upright", "rotated"):
        result = evaluate(out, "store", protocol=protocol, class_name="warm=red")
        assert result.ap == pytest.approx(1) and "In the run: Left out" in str(result)
    with pytest.raises(Fddb360Error, match="a camera of its own"):
        detect(through_lens(find), "store")


@pytest.fixture
def three():
    save_photos({"a": frame_of([(9, "red")]), "b": frame_of([(20, "red")]), "c": frame_of([])})


def test_a_run_over_some_images_is_scored_as_a_subset_and_not_ranked(three):
    detect_frames(find, ["images/a.png", "images/c.png"], out="in/part.json")
    detect_frames(find, "images", out="in/whole.json")
    result = evaluate("in/part.json", truth="labels.json")
    assert result.ap == 1 and "a subset: 2 of 3 images" in repr(result)
    (refused,) = rank("in", truth="labels.json").data["refused"]
    assert refused == {"file": "part.json", "reason": "it covers only 2 of the 3 images"}
    Path("in/whole.json").replace("in/part.json")
    with pytest.raises(Fddb360Error, match="its description lists no frame 'b'"):
        evaluate("in/part.json", truth="labels.json")


def test_the_labels_may_hold_another_cameras_images_too():
    pixels = frame_of([(9, "red")])
    save_photos({"a": pixels, "other": pixels[:, :120]})
    run = detect_frames(through_lens(find, CAMERA, window_side=128), "images/a.png")
    assert evaluate(run, truth="labels.json").recall_by_radius()[0].recall == 1


def test_a_run_that_found_nothing_scores_0(three):
    detect_frames(lambda image: None, "images", out="found.json")
    assert evaluate("found.json", truth="labels.json").to_dict(coco=True)["coco"]["mAP"] == 0


def test_frames_of_another_size_than_the_labels(three):
    Path("large").mkdir()
    for name in "abc":
        Image.open(f"images/{name}.png").resize((320, 240), 0).save(f"large/{name}.png")
    detect_frames(find, "large", out="found.json")
    with pytest.raises(Fddb360Error, match=r"had 320 × 240 pixels.*resized_to='320x240'"):
        evaluate("found.json", truth="labels.json")
    assert evaluate("found.json", truth="labels.json", resized_to="320x240").ap == 1


@pytest.mark.parametrize("suffix", ["json", "csv", "txt"])
def test_a_run_that_fails_replaces_nothing_and_is_never_scored_as_whole(suffix, three):
    detect_frames(find, "images", out=f"out/found.{suffix}")
    before, calls = contents(Path("out")), iter([find])
    with pytest.raises(Fddb360Error, match="failed on"):
        detect_frames(lambda image: next(calls)(image), "images", out=f"out/found.{suffix}")
    assert before.items() <= contents(Path("out")).items()
    if suffix == "txt":  # which has no mark
        result = evaluate("out/found.incomplete.txt", truth="labels.json", class_name="red")
        assert "a subset: 1 of 3" in str(result) and "stopped after a" in str(result)
    else:
        with pytest.raises(Fddb360Error, match="is marked as incomplete"):
            evaluate(f"out/found.incomplete.{suffix}", truth="labels.json")


def test_results_of_two_formats_may_share_a_name(three):
    for out in ("found.json", "found.csv") * 2:
        detect_frames(through_lens(find, CAMERA, window_side=128), "images", out=out)
        assert evaluate(out, truth="labels.json").truth.origin.camera == CAMERA


def test_the_command_finds_the_disc_in_the_labelled_photos(three, capsys):
    Path("found.json").write_text('[{"image_id": "a", "bbox": [1, 1, 9, 9], "score": 1}]')
    options = "--truth", "labels.json", "--class", "red", "--camera", "equidistant:180"
    assert fddb360("evaluate", "found.json", *options) == 0
    disc = capsys.readouterr().err.partition("--disc ")[2]
    assert list(map(float, disc.split(","))) == pytest.approx([84, 60, 58], abs=1.5)
