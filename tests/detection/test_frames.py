"""`fddb360 detect PATH...`."""

import csv
import json
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fddb360_datasets import Camera, Detector, Fddb360Error, evaluate
from fddb360_datasets.cli.main import main
from fddb360_datasets.detection.frames import detecting
from fddb360_datasets.formats.frames import FileFrame, FrameFile, find_files
from fddb360_datasets.formats.video import VideoWriter, read_video
from tests.detection import blobs

pytestmark = pytest.mark.slow

CAMERA = Camera.ideal("equidistant", 180, (320, 200), disc=(165, 100, 120), mount="ceiling")
FRAME = blobs.scene(CAMERA, [(blobs.ray(50, 0), (15, 30), "red")])
LENS = "--camera", "equidistant:180", "--mount", "ceiling"


@pytest.fixture(autouse=True)
def own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("mine", None)


def detect(*arguments, function="find", out="out.json", workers=1):
    detector = function if ":" in function else f"{blobs.__file__}:{function}"
    options = "--detector", detector, "--out", out, "--workers", workers
    return main(["detect", *map(str, arguments + options)])


def save(name, pixels=FRAME, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(name, **options)


def film(name, frames):
    writer = VideoWriter(Path(name))
    for number, frame in enumerate(frames):
        writer.add(number / 10, frame)
    writer.close()


def results():
    return json.loads(Path("out.json").read_text())


@pytest.mark.parametrize("workers", [1, 2])
def test_images_and_videos_give_results_and_drawings(capsys, workers):
    save("in/day/a.png")
    film("in/clip.mp4", [FRAME] * 3)
    assert detect("in", *LENS, "--draw", "in/marked", workers=workers) == 0
    entries = results()
    names = ["clip_000001", "clip_000002", "clip_000003", "day/a"]
    assert [entry["image_id"] for entry in entries] == names
    assert [entry.get("seconds") for entry in entries] == [0, 0.1, 0.2, None]
    for entry in entries:
        assert (entry["category"], entry["category_id"]) == ("red", 1)
        assert entry["direction"] == pytest.approx([90, -40], abs=2)
        assert entry["rotated_box"][4] == pytest.approx(90, abs=5)
    disc = capsys.readouterr().err.partition("--disc ")[2].split()[0]
    assert [*map(float, disc.split(","))] == pytest.approx([165, 100, 120], abs=1.5)
    drawn = [pixels for _, pixels in read_video(Path("in/marked/clip.mp4"))]
    drawn.append(np.array(Image.open("in/marked/day/a.jpg")))
    assert [np.abs(each - FRAME.astype(int)).max() > 100 for each in drawn] == [True] * 4
    # The drawings are no input of the next run.
    assert detect("in", *LENS, "--draw", "in/marked") == 0 and results() == entries


def test_a_csv_lists_empty_frames_and_keeps_names_as_text():
    save("in/=1+1.png")
    save("in/empty.png", blobs.scene(CAMERA, []))
    assert detect("in", *LENS, "--batched", function="find_in_batch", out="out.csv") == 0
    with Path("out.csv").open() as file:
        first, second = csv.DictReader(file)
    assert (first["name"], first["class"], first["score"]) == ("./=1+1", "red", "0.9")
    assert float(first["azimuth"]) == pytest.approx(90, abs=2)
    assert set(second.values()) == {"empty", ""}


@pytest.mark.parametrize("out", ["out.json", "out.csv"])
def test_results_score_against_labels_unless_they_are_incomplete(out):
    names = ["5", "=a", "b", "day/c"]
    for name in names:
        save(f"in/{name}.png")
    x, y, width, height = blobs.find(FRAME)[0]["bbox"].tolist()
    rotated = [x + width / 2, y + height / 2, height, width, 90]
    labels = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 320, "height": 200} for n in names],
        "annotations": [{"image_id": n, "bbox": rotated, "category_id": 7} for n in names],
        "categories": [{"id": 7, "name": "red"}],
    }
    Path("labels.json").write_text(json.dumps(labels))
    assert detect("in", *LENS, out=out) == 0
    assert evaluate(out, truth="labels.json").tpr_at(0, continuous=True) > 0.8
    if out == "out.json":  # its entries, image by image, keep their class and rotated box
        by_image = {entry["image_id"]: [entry] for entry in results()}
        assert evaluate(by_image, truth="labels.json").tpr_at(0, continuous=True) > 0.8
    Path("in/day/c.png").write_text("no image")
    whole = Path(out).read_bytes()
    assert detect("in", *LENS, out=out) == 1 and Path(out).read_bytes() == whole
    with pytest.raises(Fddb360Error, match="stopped after b"):
        evaluate(out.replace(".", ".incomplete."), truth="labels.json")


@pytest.mark.parametrize("drawn", ["d.jpg", "d.png", "d.mp4", "d.mov", "d.mkv"])
def test_a_second_run_replaces_its_own_drawing(drawn):
    noise = np.random.default_rng(0).integers(0, 150, FRAME.shape, np.uint8)
    save("a.png", noise)
    film("a.mp4", [noise] * 3)
    source = "a.png" if drawn.endswith("g") else "a.mp4"
    assert [detect(source, "--draw", drawn) for _ in range(2)] == [0, 0]


def test_a_photos_rotation_is_honoured_and_a_raw_run_has_plain_boxes():
    exif = Image.Exif()
    exif[0x0112] = 6
    save("turned.png", np.rot90(FRAME), exif=exif)
    assert detect("turned.png") == 0
    (entry,) = results()
    assert entry["bbox"] == blobs.find(FRAME)[0]["bbox"].tolist() and "rotated_box" not in entry


def test_the_disc_is_sought_past_a_dark_start_and_else_spans_the_diagonal(capsys):
    film("dawn.mp4", [FRAME * 0] * 5 + [FRAME] * 7)
    assert detect("dawn.mp4", *LENS) == 0
    assert "Found the disc: --disc 16" in capsys.readouterr().err
    save("full.png", np.full((60, 80, 3), 90, np.uint8))
    assert detect("full.png", *LENS) == 0
    assert "diagonal: --disc 40,30,50" in capsys.readouterr().err


def test_names_that_would_clash_keep_their_folders_or_extensions():
    def names(*paths):
        return [source.name for source in find_files(paths)]

    for name in ("a/10.png", "a/9.png", "a/._9.png", "b/9.png", "c/1.png", "c/1.jpg"):
        save(name, FRAME[:2, :2])
    assert names("a", "a/9.png") == ["9", "10"]
    assert names("a", "b") == ["a/9", "a/10", "b/9"]
    assert names("c") == ["1.jpg", "1.png"]
    save("v_000001.png")
    Path("v.mp4").touch()
    assert names("v.mp4", "v_000001.png") == ["v.mp4", "v_000001.png"]


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("fault", ["shape", "cut"])
def test_detections_before_a_bad_frame_are_kept_and_marked(capsys, fault, workers):
    for name in "abcd":
        save(f"in/{name}.png", FRAME[:150] if (name, fault) == ("c", "shape") else FRAME)
    if fault == "cut":
        Path("in/c.png").write_bytes(Path("in/c.png").read_bytes()[:400])
    assert detect("in", *LENS, "--draw", "marked", workers=workers) == 1
    error = capsys.readouterr().err.partition("error: ")[2]
    assert ("in/c.png does not fit" if fault == "shape" else "cannot read in/c.png") in error
    *entries, mark = results()
    assert [entry["image_id"] for entry in entries] == ["a", "b"]
    assert mark["incomplete"].startswith("stopped after b: ")
    assert sorted(path.name for path in Path("marked").glob("*.jpg")) == ["a.jpg", "b.jpg"]


@pytest.mark.parametrize(("raised", "status"), [("KeyboardInterrupt", 130), ("KeyError", 1)])
def test_detections_before_ctrl_c_or_a_crash_are_kept_and_marked(raised, status):
    Path("mine.py").write_text(
        f"calls = []\ndef f(image):\n calls.append(1)\n if len(calls) > 2: raise {raised}\n"
        " return [[1, 2, 3, 4, 0.5]]"
    )
    film("v.mp4", [FRAME] * 5)
    assert detect("v.mp4", "--draw", "d.mp4", function="mine:f", out="out.csv") == status
    lines = Path("out.csv").read_text().splitlines()
    assert len(lines) == 4 and lines[3].startswith("# incomplete: stopped after v_000002")
    assert len([*read_video(Path("d.mp4"))]) == 2


@pytest.mark.parametrize(
    ("arguments", "out", "message"),
    [
        ("in --camera camera.json", "camera.json", "would change the input"),
        ("in/a.png --draw in/a.png", "out.json", "would change the input"),
        ("in --draw in", "out.json", "would change the input"),
        ("in --draw mine", "out.json", "a.jpg would be lost"),
        ("in mine/a.jpg --draw one.png", "out.json", "takes a folder"),
        ("in --draw one.mp4", "out.json", "cannot draw"),
        ("--draw mine/a.jpg in/a.png", "out.json", "did not draw it"),
        ("in", "camera.json", "other than results"),
        ("in", "labels.csv", "other than results"),
        ("in", "out.xml", "End it with .json"),
        ("missing.mp4", "out.json", "is not a file"),
        ("camera.json", "out.json", "is no image or video"),
        ("bad.mp4 in", "out.json", "cannot read the video bad.mp4"),
        ("in --split cv_1", "out.json", "--split goes with a dataset"),
        ("--draw x", "out.txt", "--draw goes with your own frames"),
        ("in --unwarp", "out.json", "give --camera"),
        ("mine/a.jpg tall.png --camera camera.json --draw mine", "out.json", "give --draw"),
        ("tall.png --camera camera.json", "out.json", "tall.png does not fit"),
        ("in --camera camera.json --size 640x640", "out.json", "another shape"),
    ],
)
def test_a_refused_run_changes_no_file(capsys, arguments, out, message):
    save("in/a.png")
    save("mine/a.jpg")
    save("tall.png", FRAME[:, :100])
    Path("camera.json").write_text(json.dumps(CAMERA.to_dict()))
    Path("out.json").write_text('[{"image_id": "earlier", "score": 1}]')
    Path("labels.csv").write_text("name,x,y,w,h\n")
    Path("bad.mp4").write_text("no video")

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = files()
    assert detect(*arguments.split(), out=out) == 1
    assert message in capsys.readouterr().err and files() == before


def test_the_next_frame_is_decoded_while_the_detector_runs():
    decoded = [threading.Event() for _ in range(3)]

    def frames():
        for number, event in enumerate(decoded, 1):
            event.set()
            yield FileFrame(FrameFile(Path("v.mp4"), "v"), FRAME, number)

    following = iter([*decoded[1:], decoded[0]])
    waiting = Detector(lambda image: [[0, 0, 1, 1, next(following).wait(5)]], "waiting")
    with detecting(waiting, frames()) as found:
        assert [each.scores[0] for _, each in found] == [1, 1, 1]


def test_memory_does_not_grow_with_a_video():
    peaks = []
    for count in (5, 20, 500):  # the first run imports
        film("v.mp4", [FRAME[70:130, 200:260]] * count)
        tracemalloc.start()
        assert detect("v.mp4") == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 200_000
