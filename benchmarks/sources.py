"""Reading a large COCO source, beside pycocotools: `python -m benchmarks.sources 120000`.

The source is the COCO sample in FDDB360_TEST_DATA, repeated.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from benchmarks.measuring import folder_from, report

READERS = {
    "read_labels, with keypoints and every photo checked": (
        "from fddb360_datasets.formats.labels.reading import read_labels; read_labels('.')"
    ),
    "read_labels as a client, which leaves the photos to workers": (
        "from benchmarks.sources import read_as_client; read_as_client()"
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


def read_as_client() -> None:
    """Each of the sample's photos is checked once, and its header comes back as from a worker."""
    from fddb360_datasets.formats.labels.reading import read_labels

    def on_workers(check, batches):
        sent = cache(lambda photo: pickle.dumps(check([photo])[0]))
        return ([pickle.loads(sent(photo)) for photo in batch] for batch in batches)

    read_labels(".", map_photos=on_workers)


def main(photos: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        repeat_sample(Path(scratch), photos)
        for name, code in READERS.items():
            child = subprocess.Popen(
                [sys.executable, "-c", code],
                cwd=scratch,
                env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])},
                stdout=subprocess.DEVNULL,
            )
            _, status, used = os.wait4(child.pid, 0)
            assert status == 0
            figure = f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1024:.0f} MB"
            report(f"{photos:,} photos: {name}", figure)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 12_000)
