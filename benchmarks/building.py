"""The whole build: beside PyPatchMatch, on one and two cores, ten times over, on large photos."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from PIL import Image

from benchmarks.margins import patchmatch
from benchmarks.measuring import folder_from, report
from fddb360_datasets.fddb.naming import list_name
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.formats.labels.fddb import format_regions
from fddb360_datasets.geometry.objects import Sample
from fddb360_datasets.store.splits import FOLDS

LARGE_PHOTOS = {
    "50-megapixels.jpg": (8160, 6120),
    "200-megapixels.jpg": (16320, 12240),
    "200-megapixels.png": (16320, 12240),
}


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.wall:.1f} s, {self.cpu:.1f} s of CPU, {self.megabytes:.0f} MB"


def build(scratch: Path, *args: object) -> Cost:
    """What one `fddb360 build` costs, from start-up to exit. It has no child processes."""
    command = [sys.executable, "-m", "fddb360_datasets", "build", "--out", scratch / "out", *args]
    before, start, peak = psutil.Process().cpu_times(), time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(list(map(str, command)), **quiet)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    wall, after = time.perf_counter() - start, psutil.Process().cpu_times()
    if process.returncode:
        sys.exit(f"{command} failed")
    shutil.rmtree(scratch / "out")
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    return Cost(wall, cpu, peak / 1e6)


def patchmatch_cpu(photos: list[Sample]) -> float:
    """PyPatchMatch's mean CPU time for filling a photo's gap."""
    inputs = [(photo.image.pixels(), photo.objects.attributes["ellipse"]) for photo in photos]
    start = time.process_time()
    for pixels, ellipses in inputs:
        patchmatch(pixels, ellipses, 2 * round(pixels.shape[1] / 5))
    return (time.process_time() - start) / len(photos)


def tenfold(photos: list[Sample], folder: Path) -> Path:
    """FDDB ten times over. Each copy has its own name, so its own seed."""
    for fold in FOLDS:
        listed = {}
        for copy in range(10):
            for photo in (photo for photo in photos if photo.split == f"fold_{fold}"):
                name = f"copy{copy}/{photo.key}"
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(photo.image.path, folder / f"{name}.jpg")
                listed[name] = np.c_[
                    photo.objects.attributes["ellipse"], np.ones(len(photo.objects))
                ]
        (folder / list_name(fold)).write_text(format_regions(listed))
    return folder


def large_photo(folder: Path, name: str, size: tuple[int, int]) -> Path:
    """A source of one smooth photo with one face."""
    folder.mkdir()
    colours = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    Image.fromarray(colours).resize(size, Image.Resampling.BILINEAR).save(
        folder / name, compress_level=1
    )
    (folder / list_name(1)).write_text(f"{name}\n1\n900 600 1.5708 2000 2000 1\n")
    return folder


def report_large_photos(scratch: Path) -> None:
    for name, size in LARGE_PHOTOS.items():
        source = large_photo(scratch / name, name, size)
        report(f"build, {name}", str(build(scratch, "--source", source, "--custom")))


def main() -> None:
    fddb = folder_from("FDDB360_TEST_FDDB")
    with tempfile.TemporaryDirectory() as name, open_source(fddb) as source:
        scratch = Path(name)
        build(scratch, "--source", fddb, "--folds", 9)  # compiles, if that is still to do
        runs = [build(scratch, "--source", fddb, "--workers", n) for n in (1, 2) * 3]
        one, two = sorted(runs[::2])[1], sorted(runs[1::2])[1]  # the medians, by wall time
        report("build, one worker", str(one))
        report("build, two workers", f"{two}; {one.wall / two.wall:.2f} times as fast")
        ours, peer = two.cpu / len(source.samples), patchmatch_cpu(source.samples[7::95])
        report("CPU time a photo", f"{ours * 1e3:.1f} ms")
        report("PyPatchMatch, the gap alone", f"{peer * 1e3:.0f} ms, {peer / ours:.0f} times ours")
        two_workers = ["--workers", 2, "--source"]
        report("build, one fold", str(build(scratch, *two_workers, fddb, "--folds", 1)))
        with tarfile.open(scratch / "fddb.tar.gz", "w:gz", compresslevel=1) as archive:
            archive.add(fddb, "fddb")
        report("build from an archive", str(build(scratch, *two_workers, archive.name)))
        large = build(scratch, *two_workers, tenfold(source.samples, scratch / "x10"), "--custom")
        report("build, 28,450 photos", f"{large}; {large.wall / two.wall:.1f} times FDDB's time")
        report_large_photos(scratch)


if __name__ == "__main__":
    main()
