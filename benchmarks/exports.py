"""Each export beside supervision's writer, which starts with its dataset already in memory."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import supervision as sv

from benchmarks.measuring import report, run, seconds
from fddb360_datasets import export

WRITERS = {
    "coco": lambda data, out: data.as_coco(f"{out}/images", f"{out}/annotations.json"),
    "yolo": lambda data, out: data.as_yolo(f"{out}/images", f"{out}/labels", f"{out}/data.yaml"),
    "voc": lambda data, out: data.as_pascal_voc(f"{out}/images", f"{out}/labels"),
}


def compare(format: str, split: str, data: sv.DetectionDataset, scratch: Path) -> None:
    """The best of three rounds. The writers take turns, as the disk's speed drifts."""
    arguments = ["export", "--format", format, "--split", split, "--out"]
    jobs = [lambda out: export(format, out, split=split), partial(run, "fddb360", *arguments)]
    if format in WRITERS:
        jobs.append(partial(WRITERS[format], data))
    rounds = [
        [seconds(partial(job, scratch / f"out{n}{k}"), repeats=1) for k, job in enumerate(jobs)]
        for n in range(3)
    ]
    for folder in scratch.glob("out*"):
        shutil.rmtree(folder)
    ours, command, *peers = map(min, zip(*rounds, strict=True))
    figure = f"{ours:.2f} s; as a command {command:.2f} s"
    figure += "".join(f"; supervision {peer:.2f} s, {peer / ours:.1f} times ours" for peer in peers)
    report(f"export {format}, {split}", figure)


def main() -> None:
    for split in ("fold_1", "all"):
        with tempfile.TemporaryDirectory() as scratch:
            # Boxes only: from COCO's outlines, supervision would draw masks and trace them again.
            voc = export("voc", Path(scratch, "source"), split=split) / split
            data = sv.DetectionDataset.from_pascal_voc(f"{voc}/JPEGImages", f"{voc}/Annotations")
            for format in ("coco", "yolo", "voc", "fddb"):
                compare(format, split, data, Path(scratch))


if __name__ == "__main__":
    main()
