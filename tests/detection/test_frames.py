"""`detect_frames`, and `fddb360 detect PATH...`."""

import csv
import errno
import json
import sys
import threading
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from fddb360_datasets import (
    Camera,
    Detections,
    Detector,
    Fddb360Error,
    convert,
    detect_frames,
    evaluate,
    find_disc,
    through_lens,
)
from fddb360_datasets.cli.main import main
from fddb360_datasets.detection.frames import detecting
from fddb360_datasets.detection.marking import marked
from fddb360_datasets.formats.frames import FileFrame, FrameFile, find_files
from fddb360_datasets.formats.video import VideoWriter, frame_rate, read_video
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
    writer = VideoWriter(Path(name), 10)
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


def test_a_stretched_video_is_refused_for_an_ideal_lens_unless_the_disc_is_given(capsys):
    oval = FRAME.repeat(2, axis=0)
    film("oval.mp4", [oval * 0] * 5 + [oval] * 7)
    assert detect("oval.mp4", *LENS) != 0
    assert "an oval, about 0.5 times as wide as high" in capsys.readouterr().err
    assert not Path("out.json").exists()
    assert detect("oval.mp4", *LENS, "--disc", "165,200,120") == 0


def test_a_calibration_takes_stretched_frames():
    camera = Camera.from_opencv(
        [[70, 0, 159.5], [0, 105, 199.5], [0, 0, 1]], [0] * 4, size=(320, 400), mount="ceiling"
    )
    save("oval.png", blobs.scene(camera, [(blobs.ray(50, 0), (15, 30), "red")]))
    with pytest.raises(Fddb360Error, match="stretched"):
        find_disc("oval.png")
    assert len(list(detect_frames(through_lens(blobs.find, camera), "oval.png"))) == 1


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
        ("in --camera equidistant:180", "out.json", "--mount"),
        ("in --camera unmounted.json", "out.json", "--mount"),
        ("in --draw out.json", "out.json", "must differ"),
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
    Path("unmounted.json").write_text(
        json.dumps(Camera.ideal("equidistant", 180, CAMERA.size).to_dict())
    )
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
    assert [each.scores[0] for _, each in detecting(waiting, frames())] == [1, 1, 1]


def test_memory_does_not_grow_with_a_video():
    peaks = []
    for count in (5, 20, 500):  # the first run imports
        film("v.mp4", [FRAME[70:130, 200:260]] * count)
        tracemalloc.start()
        assert detect("v.mp4") == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 200_000


def test_the_function_gives_a_run_that_describes_itself_and_equals_its_file():
    save("in/a.png")
    save("in/empty.png", blobs.scene(CAMERA, []))
    film("in/clip.mp4", [FRAME] * 2)
    run = detect_frames(through_lens(blobs.find, CAMERA), "in", out="out.json")
    assert [*run.names] == [*run] == ["a", "clip_000001", "clip_000002", "empty"]
    assert run.names[-1] == "empty" and run.names[1:3] == ["clip_000001", "clip_000002"]
    assert run.description.camera == CAMERA and run.class_names == ["red"]
    assert [each.numbers for each in run.description.frames] == [None, (1, 2), None]
    entries = results()
    assert run.shapes == pytest.approx(np.array([each["bbox"] for each in entries]), abs=0.01)
    assert run.rotated.tolist() == [each["rotated_box"] for each in entries]
    labels = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 320, "height": 200} for n in run],
        "annotations": [{**each, "category_id": 7} for each in entries],
        "categories": [{"id": 7, "name": "red"}],
    }
    for each in labels["annotations"]:
        del each["score"]
    Path("labels.json").write_text(json.dumps(labels))
    assert evaluate(run, truth="labels.json").tpr_at(0) == 1
    assert len(detect_frames(lambda image: None, ["in/a.png"])["a"]) == 0


THREE = blobs.scene(
    CAMERA, [(blobs.ray(40, 120 * n), (15, 30), colour) for n, colour in enumerate(blobs.COLOURS)]
)


def test_classes_are_chosen_renamed_and_merged_and_the_rest_is_counted_and_not_drawn(capsys):
    save("a.png", THREE)
    assert detect("a.png", "--class", "Warm=RED,green", "--class", "dog", "--draw", "d.png") == 0
    assert [entry["category"] for entry in results()] == ["Warm", "Warm"]
    said = capsys.readouterr().err
    assert "Left out 1 detection of other classes: blue 1" in said and "these classes: dog" in said
    changed = (np.array(Image.open("d.png")) != THREE).any(axis=2)
    corners = [changed[each["bbox"][1], each["bbox"][0]] for each in blobs.find(THREE)]
    assert corners == [True, True, False]


def test_a_mistyped_class_is_refused_and_one_class_names_a_detector_that_has_none():
    save("a.png", THREE)
    with pytest.raises(Fddb360Error, match=r"'gren'\. The nearest is 'green'"):
        detect_frames(blobs.find, "a.png", class_name=["red", "gren"])
    plain = Detector(lambda image: [[1, 2, 3, 4, 0.5]], "plain")
    assert detect_frames(plain, "a.png", class_name="face").class_names == ["face"]
    with pytest.raises(Fddb360Error, match="gives no classes"):
        detect_frames(plain, "a.png", class_name=["face", "hand"])


def answering(*classes):
    """A detector that finds one object of each class in the next list, and the lists left."""
    left = list(classes)

    def find(image):
        return [{"bbox": [1, 2, 3, 4], "score": 1, "category_id": each} for each in left.pop(0)]

    return find, left


def test_a_mistyped_class_stops_the_run_at_the_first_evidence_and_keeps_the_results_so_far():
    film("v.mp4", [FRAME] * 4)
    find, left = answering(["car"], ["car", "person"], [], [])
    with pytest.raises(Fddb360Error, match=r"'persn'\. The nearest is 'person'"):
        detect_frames(find, "v.mp4", out="out.json", class_name=["car", "persn"])
    assert len(left) == 2 and results()[0]["category"] == "car"
    find, left = answering([3], [], [], [])
    with pytest.raises(Fddb360Error, match=r"numbers its classes.*person=0"):
        detect_frames(find, "v.mp4", class_name="person")
    assert len(left) == 3


@pytest.mark.parametrize(
    ("first", "second", "asked"),
    [("male", "female", "female"), ("class1", "class2", "class2"), ("cart", "car", "car=car")],
)
def test_a_class_that_resembles_another_and_comes_later_is_kept(first, second, asked):
    film("v.mp4", [FRAME] * 2)
    run = detect_frames(answering([first], [second])[0], "v.mp4", class_name=asked)
    assert run.class_names == [second]


def test_the_summary_names_three_other_classes_and_each_one_that_was_never_found():
    save("a.png")
    find, _ = answering([*"aaabbcde", "bicycle"])
    run = detect_frames(find, "a.png", class_name="Bike=bicycle, motorcyle")
    assert run.description.warnings == (
        "Left out 8 detections of other classes: a 3, b 2, c 1, …",
        "No detection is of these classes: motorcyle",
    )


def test_every_file_in_a_folder_is_read_or_counted():
    save("in/a.jfif", format="JPEG")
    save("in/b.ppm")
    save("in/c.gif")
    for name in ("d.heic", "e.HEIC", "b.txt"):
        Path("in", name).touch()
    run = detect_frames(blobs.find, "in", out="out.csv")
    assert [*run] == ["a", "b"]
    (warning,) = json.loads(Path("out.csv.json").read_text())["warnings"]
    assert "3 files" in warning and warning.endswith(".gif .heic")


def lit_by_a_lamp(frame):
    """As at night: the light fades to nothing well inside the disc."""
    radius = CAMERA.radius(np.dstack(np.meshgrid(*map(np.arange, CAMERA.size))))
    return (frame * 2.0 * (1 - radius / 0.65).clip(0)[..., None]).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("as_video", [False, True])
def test_dark_and_infrared_frames_do_not_decide_the_disc(as_video):
    night = lit_by_a_lamp(FRAME)
    assert find_disc(night)[2] < 80
    frames = [night] * 12 + [FRAME * 0] * 12 + [FRAME] * 8
    if as_video:
        film("in.mp4", frames)
    else:
        for number, frame in enumerate(frames):
            save(f"in/{number}.png", frame)
    assert find_disc("in.mp4" if as_video else "in") == pytest.approx((165, 100, 120), abs=1.5)


@pytest.mark.parametrize("other", [(140, 100, 120), (165, 100, 90), None])
def test_two_cameras_in_one_folder_are_refused_unless_the_disc_is_given(capsys, other):
    second = np.tile(np.linspace(255, 0, 200, dtype=np.uint8)[:, None, None], (1, 320, 3))
    if other:
        second = blobs.scene(Camera.ideal("equidistant", 180, CAMERA.size, disc=other), [])
    for number in range(5):
        save(f"in/{number}.png", second if number == 3 else FRAME)
    assert detect("in", *LENS) == 1
    assert "in/0.png and in/3.png show different image circles" in capsys.readouterr().err
    assert detect("in", *LENS, "--disc", "165,100,120") == 0


def test_a_calibrated_lens_is_used_as_far_as_it_is_lit_unless_its_field_is_stated(capsys):
    matrix, size = [[80, 0, 159.5], [0, 80, 99.5], [0, 0, 1]], (320, 200)
    Path("lens.json").write_text(
        json.dumps({"K": matrix, "D": [0] * 4, "model": "fisheye", "size": size})
    )
    wide = Camera.from_file("lens.json", fov=222, mount="wall")
    save("a.png", blobs.scene(wide, [(blobs.ray(103, 0), (8, 12), "red")]))
    Path("narrow.json").write_text(json.dumps(Camera.from_file("lens.json", fov=180).to_dict()))
    for camera, field, count in [
        ("lens.json", 222, 1),
        ("lens.json --fov 180", 180, 0),
        ("narrow.json", 180, 0),
    ]:
        assert detect("a.png", "--mount", "wall", "--camera", *camera.split()) == 0
        described = json.loads(Path("out.meta.json").read_text())["camera"]
        assert described["fov"] == pytest.approx(field, abs=1) and len(results()) == count


@pytest.mark.parametrize("scale", [1, 2])
def test_python_widens_a_default_field_as_the_command_does(scale):
    matrix, size = [[80, 0, 159.5], [0, 80, 99.5], [0, 0, 1]], (320, 200)
    Path("lens.json").write_text(json.dumps({"K": matrix, "D": [0] * 4, "size": size}))
    wide = Camera.from_file("lens.json", fov=222, mount="wall", size=(320 * scale, 200 * scale))
    frame = blobs.scene(wide, [(blobs.ray(103, 0), (8, 12), "red")])
    save("in/a.png", frame * 0)
    save("in/b.png", frame)
    assert detect("in", "--mount", "wall", "--camera", "lens.json") == 0
    (entry,) = results()
    assert entry["direction"] == pytest.approx([103, 0], abs=1)

    read = Camera.from_file("lens.json", mount="wall")
    run = detect_frames(through_lens(blobs.find, read), "in")
    assert run.shapes.tolist() == [entry["bbox"]]
    assert run.description.camera.fov == pytest.approx(222, abs=1)
    for camera in (read, Camera.from_opencv(matrix, [0] * 4, size, mount="wall")):
        detector = through_lens(blobs.find, camera)
        assert not len(detector(frame * 0))
        assert detector(frame).boxes.tolist() == [entry["bbox"]]
    stated = Camera.from_file("lens.json", mount="wall", fov=190)
    assert not len(through_lens(blobs.find, stated)(frame))


def test_a_video_of_wide_pixels_is_detected_in_and_drawn_as_a_player_shows_it():
    with av.open("wide.mp4", "w") as container:
        stream = container.add_stream("libx264", 12, width=160, height=200)
        stream.codec_context.sample_aspect_ratio = 2
        stored = av.VideoFrame.from_ndarray(FRAME, "rgb24").reformat(width=160)
        container.mux(stream.encode(stored) + stream.encode())
    assert detect("wide.mp4", *LENS, "--draw", "d.mkv") == 0
    assert results()[0]["direction"] == pytest.approx([90, -40], abs=2)
    assert next(read_video(Path("d.mkv")))[1].shape == FRAME.shape
    assert frame_rate(Path("d.mkv")) == 12


@pytest.mark.parametrize("drawn", ["marked", "d.mp4"])
def test_a_second_run_that_fails_leaves_the_first_runs_results_and_drawings(capsys, drawn):
    film("v.mp4", [FRAME] * 4)
    detect_frames(blobs.find, "v.mp4", out="out.json", draw=drawn)
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    answers = iter([None])
    with pytest.raises(Fddb360Error, match="frame 2"):
        detect_frames(lambda image: next(answers), "v.mp4", out="out.json", draw=drawn)
    assert {path: path.read_bytes() for path in before} == before
    assert "are in out.incomplete.json" in capsys.readouterr().err
    assert "v_000001" in json.loads(Path("out.incomplete.json").read_text())[-1]["incomplete"]


def test_drawings_that_fill_the_disk_make_room_for_the_results(capsys, monkeypatch):
    for name in "abcd":
        save(f"in/{name}.png")
    real_save, real_write = Image.Image.save, Path.write_bytes

    def check_room():
        if len([*Path("marked").rglob("*.jpg")]) >= 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Image.Image, "save", lambda *a, **k: check_room() or real_save(*a, **k))
    monkeypatch.setattr(Path, "write_bytes", lambda *a: check_room() or real_write(*a))
    assert detect("in", "--draw", "marked") == 1
    assert "cannot write marked: No space left" in capsys.readouterr().err
    *entries, mark = results()
    assert [entry["image_id"] for entry in entries] == ["a", "b", "c"] and "incomplete" in mark


def test_no_caption_covers_an_object_in_a_crowd():
    places = [(x, y) for x in range(100, 300, 20) for y in range(60, 160, 20)]
    crowd = Detections(
        np.array([[x, y, 18, 18, 0.9] for x, y in places]), np.array(["person"] * 50)
    )
    drawn = np.array(marked(np.full((240, 400, 3), 90, np.uint8), crowd, {})) != 90
    assert not any(drawn[y + 2 : y + 17, x + 2 : x + 17].any() for x, y in places)
    assert drawn[45:59].any() and drawn[220:, :60].any()  # the top row's scores, and the key


def test_frames_that_only_a_lamp_lights_are_asked_for_their_disc(capsys):
    save("night.png", lit_by_a_lamp(FRAME))
    assert detect("night.png", *LENS) == 1
    assert "night.png fades to black" in capsys.readouterr().err
    assert detect("night.png", *LENS, "--disc", "165,100,120") == 0


def test_a_dataset_of_several_classes_is_refused_as_fddb_text_before_the_run(capsys):
    save("in/images/a.png", THREE)
    Path("in/labels").mkdir()
    Path("in/labels/a.txt").write_text("0 0.3 0.5 0.2 0.2\n1 0.7 0.5 0.2 0.2\n")
    Path("in/classes.txt").write_text("red\ngreen\n")
    convert("in", "store", camera=CAMERA, workers=1)
    assert detect("--dataset", "store", out="out.txt") == 1
    assert "out.txt would be FDDB text" in capsys.readouterr().err
    assert detect("--dataset", "store", "--class", "red", "--unwarp", out="out.txt") == 0
