"""Reading a large COCO source, beside pycocotools: `python -m benchmarks.sources 120000`.

The source is the COCO sample in FDDB360_TEST_DATA, repeated.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import folder_from, report

READERS = {
    "read_labels, with keypoints and every photo checked": (
        "from fddb360_datasets.formats.labels.reading import read_labels; read_labels('.')"
    ),
    "pycocotools, the instances alone": (
        "from pycocotools.coco import COCO; COCO('instances_train2017.json')"
    ),
}


def repeat_sample(folder: Path, photos: int) -> None:
    sample = folder_from("FDDB360_TEST_DATA") / "datasets/coco"
    (folder / "train2017").symlink_to(sample / "train2017")
    for name in ("instances_train2017.json", "person_keypoints_train2017.json"):
        labels = json.loads((sample / "annotations" / name).read_bytes())
        copies = range(photos // len(labels["images"]))
        with (folder / name).open("w") as file:
            file.write(f'{{"categories": {json.dumps(labels["categories"])}')
            for key, field in [("images", "id"), ("annotations", "image_id")]:
                marked = [{**entry, field: f"{entry[field]}-COPY"} for entry in labels[key]]
                text = json.dumps(marked)[1:-1]
                file.write(f', "{key}": [')
                file.writelines("," * bool(n) + text.replace("COPY", str(n)) for n in copies)
                file.write("]")
            file.write("}")


def main(photos: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        repeat_sample(Path(scratch), photos)
        for name, code in READERS.items():
            child = subprocess.Popen(
                [sys.executable, "-c", code], cwd=scratch, stdout=subprocess.DEVNULL
            )
            _, status, used = os.wait4(child.pid, 0)
            assert status == 0
            figure = f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1024:.0f} MB"
            report(f"{photos:,} photos: {name}", figure)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 12_000)
