"""Each export beside supervision's writer, which starts with its dataset already in memory."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import supervision as sv

from benchmarks.measuring import report, run, seconds
from fddb360_datasets import export

WRITERS = {
    "coco": lambda data, out: data.as_coco(f"{out}/images", f"{out}/annotations.json"),
    "yolo": lambda data, out: data.as_yolo(f"{out}/images", f"{out}/labels", f"{out}/data.yaml"),
    "voc": lambda data, out: data.as_pascal_voc(f"{out}/images", f"{out}/labels"),
}


def writing(job: Callable[[Path], object], scratch: Path) -> float:
    """The best of three runs, each into a new folder."""
    times = [seconds(lambda n=n: job(scratch / f"out{n}"), repeats=1) for n in range(3)]
    for folder in scratch.glob("out*"):
        shutil.rmtree(folder)
    return min(times)


def compare(format: str, split: str, data: sv.DetectionDataset, scratch: Path) -> None:
    ours = writing(lambda out: export(format, out, split=split), scratch)
    arguments = ["export", "--format", format, "--split", split, "--out"]
    command = writing(lambda out: run("fddb360", *arguments, out), scratch)
    figure = f"{ours:.2f} s; as a command {command:.2f} s"
    if format in WRITERS:
        peer = writing(lambda out: WRITERS[format](data, out), scratch)
        figure += f"; supervision {peer:.2f} s, {peer / ours:.1f} times ours"
    report(f"export {format}, {split}", figure)


def main() -> None:
    for split in ("fold_1", "all"):
        with tempfile.TemporaryDirectory() as scratch:
            coco = export("coco", Path(scratch, "source"), split=split) / split
            data = sv.DetectionDataset.from_coco(f"{coco}/images", f"{coco}/annotations.json")
            for format in ("coco", "yolo", "voc", "fddb"):
                compare(format, split, data, Path(scratch))


if __name__ == "__main__":
    main()
