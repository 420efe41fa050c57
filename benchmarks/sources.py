"""The client of a large conversion, beside pycocotools: `python -m benchmarks.sources 120000`.

The source is the COCO sample in FDDB360_TEST_DATA, repeated, with a file for each photo. The client
does all that it does for a cluster, and a stand-in answers for the workers.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.measuring import folder_from, report

JOBS = {
    "the whole client": "from benchmarks.sources import as_client; as_client()",
    "read_labels, checking every photo itself": (
        "from fddb360_datasets.formats.labels.reading import read_labels; read_labels('source')"
    ),
    "pycocotools, the instances alone": (
        "from pycocotools.coco import COCO; COCO('source/instances_train2017.json')"
    ),
}


def repeat_sample(folder: Path, photos: int) -> None:
    """The nth copy of the photo 7, a.jpg, has the id `7-n` and the file a-n.jpg, a hard link."""
    sample = folder_from("FDDB360_TEST_DATA") / "datasets/coco"
    (own := folder / "train2017").mkdir(parents=True)
    originals = [shutil.copyfile(each, own / each.name) for each in (sample / own.name).iterdir()]
    copies = range(photos // len(originals))
    for photo in originals:
        for copy in copies:
            photo.with_stem(f"{photo.stem}-{copy}").hardlink_to(photo)
        photo.unlink()
    for name in ("instances_train2017.json", "person_keypoints_train2017.json"):
        labels = json.loads((sample / "annotations" / name).read_bytes())
        for image in labels["images"]:
            image["file_name"] = image["file_name"].replace(".", "-COPY.")
        with (folder / name).open("w") as file:
            file.write(f'{{"categories": {json.dumps(labels["categories"])}')
            for key, field in [("images", "id"), ("annotations", "image_id")]:
                marked = [{**entry, field: f"{entry[field]}-COPY"} for entry in labels[key]]
                text = json.dumps(marked)[1:-1]
                file.write(f', "{key}": [')
                file.writelines("," * bool(n) + text.replace("COPY", str(n)) for n in copies)
                file.write("]")
            file.write("}")


def as_client() -> None:
    from fddb360_datasets import Camera
    from fddb360_datasets.pipeline import convert

    convert.on_cluster = lambda address: nullcontext(as_on_workers)
    camera = Camera.ideal("equidistant", 180, mount="ceiling")
    convert.convert("source", "out", camera=camera, scheduler="a stand-in")


def as_on_workers(work: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
    """Pickle each task. Make no frame, and check only the first copy of each photo."""

    @cache
    def checked(folder: Path, original: str) -> bytes:
        return pickle.dumps(work([(folder, f"{original}-0.jpg")])[0])

    for task in tasks:
        pickle.dumps((work, task))
        if isinstance(task, list):
            yield [pickle.loads(checked(folder, file.partition("-")[0])) for folder, file in task]
        else:
            yield made_up_record(task)


def made_up_record(shard: Any) -> Any:
    from fddb360_datasets.formats.labels.tally import OBJECTS, PHOTOS, USED
    from fddb360_datasets.store.conversion import ShardRecord

    photos, objects = len(shard.source), int(shard.source.counts.sum())
    return ShardRecord(
        f"data/{shard.split}-{shard.number:04d}-{0:016}.parquet",
        *(0, "", "", "", photos, photos, shard.split, objects, 0, 0, [0] * 4, []),
        fates={PHOTOS: {USED: photos}, OBJECTS: {USED: objects}},
    )


def main(photos: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        repeat_sample(Path(scratch, "source"), photos)
        settings = {"PYTHONPATH": str(Path(__file__).parents[1]), "XDG_CACHE_HOME": scratch}
        for name, code in JOBS.items():
            child = subprocess.Popen(
                [sys.executable, "-c", code],
                cwd=scratch,
                env=os.environ | settings,
                stdout=subprocess.DEVNULL,
            )
            _, status, used = os.wait4(child.pid, 0)
            assert status == 0
            figure = f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1024:.0f} MB"
            report(f"{photos:,} photos: {name}", figure)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 12_000)
