"""Converting on Dask and at scale: `python -m benchmarks.converting [dask] [scale]`.

The source is the COCO sample in FDDB360_TEST_DATA, repeated. Each run has two workers.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from faster_coco_eval.core import mask as rle
from PIL import Image

from benchmarks.measuring import folder_from, report
from benchmarks.sources import repeat_sample
from fddb360_datasets import open_store
from tests.conversion.cluster import cluster, started

CAMERA = ["--camera", "equidistant:180", "--mount", "ceiling"]
DASK_PHOTOS = 3_000
SHRINK = 4  # the scale run's photos and frames have sides this many times shorter


class Cost(NamedTuple):
    wall: float
    cpu: float
    memory: int  # the peak of the summed resident sizes of the command and its workers

    def __str__(self) -> str:
        return f"{self.wall:.1f} s, {self.cpu:.1f} s of CPU, {self.memory / 1e6:,.0f} MB"


def cost_of(*args: object) -> Cost:
    start, peak, before = time.perf_counter(), 0, sum(os.times()[2:4])
    with (
        Path(os.devnull).open("w") as nowhere,
        started("fddb360_datasets.cli.main", *args, stdout=nowhere) as command,
    ):
        root = psutil.Process(command.pid)
        while command.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [root, *root.children(True)]))
            time.sleep(0.2)
    assert command.returncode == 0
    return Cost(time.perf_counter() - start, sum(os.times()[2:4]) - before, peak)


def dask_beside_local(scratch: Path) -> None:
    (source := scratch / "source").mkdir()
    repeat_sample(source, DASK_PHOTOS)
    local = cost_of("convert", source, "--out", scratch / "local", *CAMERA, "--workers", 2)
    with cluster(scratch) as (address, scheduler, workers):

        def spent() -> float:
            return sum(sum(psutil.Process(p.pid).cpu_times()[:2]) for p in [scheduler, *workers])

        before = spent()
        dask = cost_of(
            "convert", source, "--out", scratch / "dask", *CAMERA, "--scheduler", address
        )
        client, dask = dask.cpu, dask._replace(cpu=dask.cpu + spent() - before)
    shards = open_store(scratch / "local").manifest.records()
    assert shards == open_store(scratch / "dask").manifest.records()
    size = sum(shard.size for shard in shards)
    report(f"{DASK_PHOTOS:,} photos on local processes", f"{local}; {size / 1e6:.0f} MB written")
    report("on Dask, with the scheduler's and workers' CPU", f"{dask} (client: {client:.1f} s)")
    speed = f"{local.wall / dask.wall:.0%} by the clock, {local.cpu / dask.cpu:.0%} by CPU time"
    report("Dask's speed, as a share of the local one", speed)


def scale(scratch: Path) -> None:
    write_shrunk_sample(scratch / "datasets/coco")
    os.environ["FDDB360_TEST_DATA"] = str(scratch)
    costs, size = [], f"{1024 // SHRINK}x{1024 // SHRINK}"
    for photos in (12_000, 120_000):
        (source := scratch / f"source-{photos}").mkdir()
        repeat_sample(source, photos)
        out = scratch / f"out-{photos}"
        costs.append(
            cost_of("convert", source, "--out", out, *CAMERA, "--size", size, "--workers", 2)
        )
        report(f"convert {photos:,} photos", str(costs[-1]))
        shutil.rmtree(source)
    few, many = costs
    ratio = f"{many.wall / few.wall:.1f} by the clock, {many.cpu / few.cpu:.1f} by CPU time"
    report("ten times the photos take this many times as long", ratio)
    for kind in ("coco", "yolo"):
        cost = cost_of("export", "--dataset", out, "--format", kind, "--out", scratch / kind)
        report(f"export the larger one as {kind}", str(cost))


def write_shrunk_sample(folder: Path) -> None:
    """The same objects, polygons and keypoints, on smaller photos."""
    sample = folder_from("FDDB360_TEST_DATA") / "datasets/coco"
    for name in ("train2017", "annotations"):
        (folder / name).mkdir(parents=True)
    for photo in (sample / "train2017").iterdir():
        Image.open(photo).reduce(SHRINK).save(folder / "train2017" / photo.name)
    for file in (sample / "annotations").glob("*_train2017.json"):
        labels = json.loads(file.read_bytes())
        for image in labels["images"]:
            image.update({side: -(-image[side] // SHRINK) for side in ("width", "height")})
        for entry in labels["annotations"]:
            _shrink(entry)
        (folder / "annotations" / file.name).write_text(json.dumps(labels))


def _shrink(entry: dict) -> None:
    def shrunk(numbers: list[float]) -> list[float]:
        return np.divide(numbers, SHRINK).round(2).tolist()

    if "bbox" in entry:
        entry.update(bbox=shrunk(entry["bbox"]), area=entry["area"] / SHRINK**2)
    if isinstance(shape := entry.get("segmentation"), dict):
        mask = rle.decode(rle.frPyObjects(shape, *shape["size"]))[::SHRINK, ::SHRINK]
        coded = rle.encode(np.asfortranarray(mask))
        entry["segmentation"] = {"size": coded["size"], "counts": coded["counts"].decode()}
    elif shape:
        entry["segmentation"] = [shrunk(polygon) for polygon in shape]
    if points := entry.get("keypoints"):
        points[0::3], points[1::3] = shrunk(points[0::3]), shrunk(points[1::3])


if __name__ == "__main__":
    for name, benchmark in {"dask": dask_beside_local, "scale": scale}.items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                benchmark(Path(scratch))
