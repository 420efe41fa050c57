"""Detection in real frames. Name the parts to run: `python -m benchmarks.frames video memory`.

FDDB360_TEST_DATA holds the real frames, and FDDB360_TEST_YUNET names YuNet's weights if not the
Hub's. `people` needs Transformers, timm and torchvision, so it runs only when it is named.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir, closing, contextmanager
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import shapely

from benchmarks.measuring import folder_from, report
from fddb360_datasets import (
    Camera,
    Detections,
    Detector,
    evaluate,
    find_disc,
    load_detector,
    through_lens,
)
from fddb360_datasets.detection.frames import detecting
from fddb360_datasets.formats.frames import find_files, read_frames
from fddb360_datasets.formats.labels.reading import read_labels
from fddb360_datasets.formats.video import VideoWriter, read_video
from fddb360_datasets.lenses.covering import WHOLE, covering_windows
from fddb360_datasets.lenses.panorama import cut_all
from fddb360_datasets.recipes.recipe import Recipe, RecipeFrame, encode_jpeg

CEILING = Camera.ideal("equidistant", 180, (1920, 1080), mount="ceiling")
SURE = 0.5  # YuNet's least score, wherever faces are counted
BANDS = np.array([0, 0.25, 0.5, 0.75, 1.01])  # of the radius
STREET_CLASSES = ["Bus", "Bike=motorcycle,bicycle", "Car", "Pedestrian=person", "Truck"]
REAL_LABELS = [
    ("ceiling", "frames/ceiling/annotations.json", "person", ["rotated", "upright"]),
    ("street", "frames/street", STREET_CLASSES, ["upright"]),
]


@cache
def yunet() -> Detector:
    return load_detector("yunet", os.environ.get("FDDB360_TEST_YUNET"))


def shared(path: str) -> Path:
    return folder_from("FDDB360_TEST_DATA") / path


def converted_photos(split: str, views: int, camera: Camera = CEILING) -> Iterator[RecipeFrame]:
    """WIDER's photos through a camera. YuNet and the windows were tuned on `train`."""
    samples = list(read_labels(shared("datasets/wider"), split=split))
    recipe = Recipe(camera, views)
    for group in recipe.groups(len(samples)):
        yield from recipe([samples[index] for index in group], 0)


def as_stored(frame: RecipeFrame) -> np.ndarray:
    jpeg = np.frombuffer(encode_jpeg(frame.image), np.uint8)
    return cv2.cvtColor(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def upright_shapes(boxes: np.ndarray) -> np.ndarray:
    return shapely.box(*boxes[:, :2].T, *(boxes[:, :2] + boxes[:, 2:4]).T)


def hits(faces: np.ndarray, found: Detections) -> np.ndarray:
    """For each face's shape, whether a sure detection of its own overlaps it by a half."""
    found = found.only(found.scores >= SURE)
    if found.rotated is None:
        shapes = upright_shapes(found.boxes)
    else:
        boxes = found.rotated.tolist()
        shapes = [shapely.Polygon(cv2.boxPoints((b[:2], b[2:4], b[4]))) for b in boxes]
    hit = np.zeros(len(faces), bool)
    for shape in shapes if len(faces) else []:
        both = shapely.area(shapely.intersection(faces, shape))
        overlap = both / (shapely.area(faces) + shape.area - both) * ~hit
        hit[overlap.argmax()] |= overlap.max() >= 0.5
    return hit


def hits_upright(frame: RecipeFrame) -> np.ndarray:
    """Whether each face is found in its own photo, scaled to give it its area in the frame."""
    objects, hit = frame.objects, []
    photos = [sample.image.pixels() for sample in frame.samples]
    for row in np.flatnonzero(~objects.ignored):
        photo = objects.attributes["photo"][row]
        source = frame.samples[photo].objects
        box = source.boxes[source.index == objects.index[row]][0]
        scale = (shapely.Polygon(objects.polygons[row]).area / box[2:].prod()) ** 0.5
        margin = max(box[2:].max(), 40 / scale)
        left, top = np.maximum(box[:2] - margin, 0).astype(int)
        right, bottom = (box[:2] + box[2:] + margin).astype(int)
        crop = photos[photo][top:bottom, left:right]
        crop = cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        face = upright_shapes((box[None] - (left, top, 0, 0)) * scale)
        hit.append(hits(face, yunet()(crop))[0])
    return np.array(hit, bool)


def by_band(radii: np.ndarray, hit: np.ndarray) -> np.ndarray:
    return np.histogram(radii[hit], BANDS)[0]


def directions() -> None:
    """YuNet's recall on held-out photos under a ceiling, beside the same faces upright."""
    detector, columns = through_lens(yunet(), CEILING), []
    for frame in converted_photos("val", views=6):
        faces, pixels = frame.objects[~frame.objects.ignored], as_stored(frame)
        windows = hits(shapely.polygons(faces.polygons), detector(pixels))
        raw = hits(upright_shapes(faces.boxes), yunet()(pixels))
        columns.append([faces.attributes["radius"], hits_upright(frame), windows, raw])
    radii, *found = map(np.concatenate, zip(*columns, strict=True))
    counts, (upright, windows, raw) = (
        np.histogram(radii, BANDS)[0],
        (by_band(radii, f) for f in found),
    )
    for band, count in enumerate(counts):
        report(
            f"Radius from {BANDS[band]}: {count} faces in {len(columns)} frames",
            f"upright {upright[band] / count:.3f}, windows {windows[band] / count:.3f} "
            f"({windows[band] / upright[band]:.0%}), raw {raw[band] / count:.3f}",
        )


def real_frames(folder: str, mount: str) -> tuple[dict[str, np.ndarray], Camera]:
    frames = {each.file.name: each.pixels for each in read_frames(find_files([shared(folder)]))}
    first = next(iter(frames.values()))
    size = first.shape[1::-1]
    return frames, Camera.ideal("equidistant", 180, size, disc=find_disc(first), mount=mount)


def faces() -> None:
    """The frames have no labels, so look at them with `fddb360 detect --draw` too."""
    frames, camera = real_frames("frames/faces", "wall")
    for name, detector in {"raw": yunet(), "in windows": through_lens(yunet(), camera)}.items():
        scores = [detector(frame).scores for frame in frames.values()]
        sure = [np.sort(each[each >= SURE])[::-1].round(2).tolist() for each in scores]
        report(f"YuNet's sure scores in each real frame, {name}", str(sure))


def detr() -> Detector:
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    processor = AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")
    model = AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    @torch.inference_mode()
    def find(images: list[np.ndarray]) -> list[dict]:
        outputs = model(**processor(images=images, return_tensors="pt"))
        sizes = [image.shape[:2] for image in images]
        return [
            each | {"labels": [model.config.id2label[label] for label in each["labels"].tolist()]}
            for each in processor.post_process_object_detection(outputs, 0.01, sizes)
        ]

    return Detector(find, "DETR", batched=True)


def people() -> None:
    """DETR on the labelled real frames. Both cameras are taken to look straight down."""
    raw = detr()
    for folder, truth, classes, protocols in REAL_LABELS:
        frames, camera = real_frames(f"frames/{folder}/images", "ceiling")
        for name, detector in {"raw": raw, "in windows": through_lens(raw, camera)}.items():
            found = {key: detector(frame) for key, frame in frames.items()}
            for protocol in protocols:
                result = evaluate(found, truth=shared(truth), class_name=classes, protocol=protocol)
                figures = f"mAP {result.coco()['mAP']:.3f}, AP50 {result.coco()['AP50']:.3f}"
                report(f"DETR on the {folder} frames, {name}, {protocol}", figures)


def cpu_seconds(*jobs: Callable[[], object], repeats: int = 9) -> np.ndarray:
    """The median of each, taken in turns."""
    times = np.empty((repeats, len(jobs)))
    for repeat, job in np.ndindex(times.shape):
        start = time.process_time()
        jobs[job]()
        times[repeat, job] = time.process_time() - start
    return np.median(times, axis=0)


def speed() -> None:
    """YuNet's CPU time on a crowded frame, and all that `through_lens` adds to a detector."""
    for mount in ("ceiling", -35, "wall"):
        camera = Camera.ideal("equidistant", 180, CEILING.size, mount=mount)
        frame = as_stored(next(converted_photos("val", 1, camera)))
        windows = covering_windows(camera, WHOLE)
        answers = yunet().each(cut_all(windows, frame))
        replay = Detector(lambda _, answers=answers: answers, "replay", batched=True, any_size=True)
        detectors = yunet(), through_lens(yunet(), camera), through_lens(replay, camera)
        raw, panorama, added = cpu_seconds(*(partial(each, frame) for each in detectors)) * 1e3
        report(
            f"1080p with YuNet, mount {mount}, {len(windows)} windows",
            f"raw {raw:.0f} ms, panorama {panorama:.0f} ms, of which {added:.0f} cut and merge",
        )


def film(path: Path, frames: Iterable[np.ndarray]) -> Path:
    with closing(VideoWriter(path)) as writer:
        for number, frame in enumerate(frames):
            writer.add(number / 25, frame)
    return path


def seconds_a_frame(detector: Detector, video: Path, clock: Callable[[], float]) -> float:
    """From the first frame's result to the last one's, so the windows' maps are ready."""
    results = detecting(detector, read_frames(find_files([video])))
    return float(np.diff([clock() for _ in results]).mean())


@contextmanager
def crowd_video() -> Iterator[Path]:
    frame = next(converted_photos("val", views=1)).image
    with tempfile.TemporaryDirectory() as folder:
        yield film(Path(folder, "a.mp4"), (np.roll(frame, shift, 0) for shift in range(20)))


def video() -> None:
    """Frames a second of CPU time, with decoding."""
    detectors = {"raw": yunet()} | {
        f"windows of {side or 'the default'}": through_lens(yunet(), CEILING, window_side=side)
        for side in (None, 576)
    }
    with crowd_video() as path:
        for name, detector in detectors.items():
            seconds = seconds_a_frame(detector, path, time.process_time)
            report(f"1080p with YuNet, {name}", f"{1 / seconds:.1f} a second")


def overlap() -> None:
    """Wall time with a detector that waits, as for a GPU, beside a plain loop."""
    waiting, times = Detector(lambda _: time.sleep(0.05), "waiting"), []
    with crowd_video() as path:
        for _ in range(5):
            plain = [(waiting(pixels), time.perf_counter())[1] for _, pixels in read_video(path)]
            times.append([seconds_a_frame(waiting, path, time.perf_counter), np.diff(plain).mean()])
    ours, theirs = np.median(times, axis=0) * 1e3
    report("A 1080p frame, with a detector of 50 ms", f"{ours:.0f} ms; in a loop, {theirs:.0f} ms")


def memory() -> None:
    """The command's peak on Linux, on small frames with a detector that finds a box a window."""
    script = """
from fddb360_datasets.cli.main import main
options = "--detector one:box --camera equidistant:180 --mount wall --out a.csv --workers 1"
assert not main(["detect", "a.mp4", *options.split()])
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])"""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("one.py").write_text("def box(image):\n    return [[9, 9, 12, 12, 1]]\n")
        frame = cv2.circle(np.zeros((64, 64, 3), np.uint8), (32, 32), 31, (99, 99, 99), -1)
        for count in (100, 3_000):
            film(Path("a.mp4"), [frame] * count)
            done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
            peak = int(done.stdout.split()[-1]) / 1024
            report(f"Peak memory for {count:,} frames", f"{peak:.0f} MB")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for part in sys.argv[1:] or ["speed", "video", "overlap", "memory", "faces", "directions"]:
        globals()[part]()
