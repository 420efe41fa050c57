"""The evaluators, beside FDDB's official program and faster-coco-eval."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measuring import folder_from, report, run, seconds
from fddb360_datasets import evaluate
from fddb360_datasets.formats.labels.fddb import format_regions
from fddb360_datasets.scoring.dataset import dataset_truth
from fddb360_datasets.scoring.submission import describe
from fddb360_datasets.scoring.truth import Truth
from fddb360_datasets.scoring.writing import write_submission

# The official evaluator's time, as a multiple of reading each photo once with cv2.imread.
OFFICIAL_COST = {"mtcnn": 4.3, "s3fd": 6.0}
MEASURE_PEAK = """
import contextlib, io, sys
from fddb360_datasets.cli.main import main
with contextlib.redirect_stdout(io.StringIO()):
    assert main(sys.argv[1:]) == 0
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""

Rows = dict[str, np.ndarray]


def made_up_detections(truth: Truth, count: int, seed: int = 0, noise: float = 1) -> Rows:
    """Like a real detector's: worse at the rim, with loose duplicates and much background."""
    random = np.random.default_rng(seed)
    faces = len(truth.faces)
    seen = np.flatnonzero(random.random(faces) > 0.5 * noise * truth.radius**4)[:count]
    loose = random.integers(faces, size=(count - len(seen)) // 3)
    face = np.concatenate([seen, loose])
    spread = np.repeat([0.06 * noise, 0.25], [len(seen), len(loose)])[:, None]
    shift = spread * random.normal(size=(len(face), 4)) * np.tile(truth.faces[face, 2:], 2)
    elsewhere = random.integers(len(truth.names), size=count - len(face))
    sides = truth.sizes[elsewhere]
    corners, sizes = (random.uniform(0.02, most, sides.shape) * sides for most in (0.8, 0.25))
    boxes = np.vstack([np.abs(truth.faces[face] + shift), np.hstack([corners, sizes])])
    scores = np.concatenate([random.beta(5, 1.5, len(seen)), random.beta(1, 4, count - len(seen))])
    image = np.concatenate([truth.face_image[face], elsewhere])
    rows = np.column_stack([boxes.round(2), scores.round(6)])[np.argsort(image, kind="stable")]
    ends = np.bincount(image, minlength=len(truth.names)).cumsum()
    return dict(zip(truth.names, np.split(rows, ends[:-1]), strict=True))


def official_program(scratch: Path) -> None:
    fddb, cases = folder_from("FDDB360_TEST_FDDB"), folder_from("FDDB360_TEST_SCORING")
    annotations = scratch / "annotations.txt"
    lists = sorted(fddb.rglob("FDDB-fold-*-ellipseList.txt"))
    annotations.write_bytes(b"".join(path.read_bytes() for path in lists))
    photos = [str(path) for path in fddb.rglob("*.jpg")]
    loop = seconds(lambda: all(cv2.imread(photo) is not None for photo in photos))
    report(f"cv2.imread of {len(photos):,} photos", f"{loop:.2f} s")
    for case, cost in OFFICIAL_COST.items():
        command = ["-a", annotations, "-d", cases / case / "detections.txt", "-r", scratch / case]
        for label, more in (("", []), (", with -i", ["-i", fddb / "originalPics"])):
            ours = seconds(lambda args=command + more: run("fddb-evaluate", *args), 7)
            figure = f"{ours:.3f} s, {cost * loop / ours:.1f} times the official program's speed"
            report(f"fddb-evaluate, {case}{label}", figure)


def coco_peer(truth: Truth, detections: Rows) -> float:
    """From results in memory to the curve, at one threshold and one area range."""
    from faster_coco_eval import COCO, COCOeval_faster

    boxes = zip(truth.face_image.tolist(), truth.faces.tolist(), strict=True)
    annotations = [
        {"id": n, "image_id": i, "category_id": 1, "bbox": b, "area": b[2] * b[3], "iscrowd": 0}
        for n, (i, b) in enumerate(boxes, 1)
    ]
    images = [{"id": image} for image in range(len(truth.names))]
    faces = COCO({"images": images, "annotations": annotations, "categories": [{"id": 1}]})
    results = [
        {"image_id": image, "category_id": 1, "bbox": row[:4], "score": row[4]}
        for image, rows in enumerate(detections.values())
        for row in rows.tolist()
    ]

    def score() -> None:
        peer = COCOeval_faster(faces, faces.loadRes(results), "bbox")
        peer.params.iouThrs, peer.params.maxDets = np.array([0.5]), [1000]
        peer.params.areaRng, peer.params.areaRngLbl = [[0, 1e10]], ["all"]
        peer.evaluate()
        peer.accumulate()

    return seconds(score)


def in_memory(truth: Truth) -> None:
    def scoring_time(detections: dict, repeats: int = 5) -> float:
        return seconds(lambda: evaluate(detections).ap, repeats)

    detections = made_up_detections(truth, 40_000)
    ours, peer = scoring_time(detections), coco_peer(truth, detections)
    report("faster-coco-eval, 40,000 detections", f"{peer:.3f} s")
    report("evaluate(), 40,000 detections", f"{ours:.3f} s, {peer / ours:.1f} times as fast")
    as_lists = {name: rows.tolist() for name, rows in detections.items()}
    report("evaluate(), the same as lists", f"{scoring_time(as_lists):.3f} s")
    result = evaluate(detections)
    for method in (
        "to_dict",
        "to_pandas",
        "face_matches",
        "detection_matches",
        "intervals",
        "coco",
        "plot",
    ):
        report(f"Result.{method}()", f"{seconds(getattr(result, method), 2):.3f} s")
    for count in (40_000, 500_000):
        less, more = (scoring_time(made_up_detections(truth, n), 2) for n in (count, 10 * count))
        report(f"evaluate(), {10 * count:,}", f"{more:.2f} s, {more / less:.1f} times {count:,}")
    crowded = int(np.bincount(truth.face_image).argmax())
    boxes = np.resize(truth.faces[truth.face_image == crowded], (5000, 4))
    random = np.random.default_rng(0)
    detections[truth.names[crowded]] = np.column_stack(
        [boxes + random.uniform(0, 20, boxes.shape), random.random(5000)]
    )
    report("evaluate(), 5,000 more on the most crowded image", f"{scoring_time(detections):.3f} s")


def commands(truth: Truth, scratch: Path) -> None:
    board, description = scratch / "board", describe("made up")
    for seed in range(3):
        detections = made_up_detections(truth, 40_000, seed)
        write_submission(board / f"{seed}.txt", detections, description)
    writing = seconds(lambda: write_submission(board / "2.txt", detections, description))
    report("write_submission(), 40,000 detections", f"{writing:.2f} s")
    for label, more in {
        "one fold": ["--split", "fold_1"],
        "no intervals": ["--resamples", 0],
        "with intervals": [],
        "tight, with intervals": ["--protocol", "tight"],
        "with the report": ["--report", scratch / "report.html"],
    }.items():
        time = seconds(lambda more=more: run("fddb360", "evaluate", board / "0.txt", *more), 1)
        report(f"fddb360 evaluate, 40,000 detections, {label}", f"{time:.2f} s")
    for kind in ("html", "tex", "pdf"):
        out = scratch / f"b.{kind}"
        time = seconds(lambda out=out: run("fddb360", "leaderboard", board, "--out", out), 1)
        report(f"fddb360 leaderboard, 3 submissions, .{kind}", f"{time:.2f} s")


def write_in_format(kind: str, path: Path, truth: Truth, detections: Rows) -> None:
    if kind == "YOLO":
        path.mkdir()
        for (name, rows), size in zip(detections.items(), truth.sizes, strict=True):
            centres = (rows[:, :2] + rows[:, 2:4] / 2) / size
            numbers = np.hstack([centres, rows[:, 2:4] / size, rows[:, 4:]]).ravel().tolist()
            text = "0 %g %g %g %g %g\n" * len(rows) % tuple(numbers)
            (path / f"{name.replace('/', '_')}.txt").write_text(text)
        return
    with path.open("w") as file:
        file.write({"CSV": "name,x,y,w,h,score\n", "COCO": "["}.get(kind, ""))
        for image_id, (name, rows) in zip(truth.image_ids, detections.items(), strict=True):
            if kind == "FDDB text":
                file.write(format_regions({name: rows}))
                continue
            row = f"{name},%g,%g,%g,%g,%g\n"
            if kind == "COCO":
                row = f'{{"image_id":{image_id},"category_id":1,"bbox":[%g,%g,%g,%g],"score":%g}},'
            file.write(row * len(rows) % tuple(rows.ravel().tolist()))
        if kind == "COCO":
            file.write(json.dumps({"image_id": 0, "category_id": 1, "bbox": [1] * 4, "score": 0}))
            file.write("]")


def five_million(truth: Truth, scratch: Path) -> None:
    """The whole command. Peak memory is read from /proc, so this part needs Linux."""
    detections = made_up_detections(truth, 5_000_000)
    for kind in ("FDDB text", "COCO", "CSV", "YOLO"):
        write_in_format(kind, scratch / kind, truth, detections)
        command = [sys.executable, "-c", MEASURE_PEAK, "evaluate", str(scratch / kind)]
        peak: list[bytes] = []
        time = seconds(lambda c=command, peak=peak: peak.append(subprocess.check_output(c)), 1)
        figure = f"{time:.1f} s, {int(peak[0]) * 1024 / 1e9:.2f} GB"
        report(f"fddb360 evaluate, 5,000,000 as {kind}", figure)


def main() -> None:
    truth = dataset_truth()
    with tempfile.TemporaryDirectory() as folder:
        official_program(Path(folder))
        in_memory(truth)
        commands(truth, Path(folder))
        if sys.platform == "linux":
            five_million(truth, Path(folder))


if __name__ == "__main__":
    main()
