"""Wrapping a source's files as people have them."""

import io
import tarfile
import zipfile
from pathlib import Path

from fddb360_datasets.fddb.source import open_source

PHOTO = "originalPics/demo/portrait_3.jpg"
LIST = "FDDB-folds/FDDB-fold-02-ellipseList.txt"


def as_folder(files, name="copy"):
    for member, data in files.items():
        Path(name, member).parent.mkdir(parents=True, exist_ok=True)
        Path(name, member).write_bytes(data)
    return Path(name)


def as_tar(files, name="copy.tar.gz", mode="w:gz"):
    with tarfile.open(name, mode) as tar:
        for member, data in files.items():
            info = tarfile.TarInfo(member)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return Path(name)


def as_zip(files, name="copy.zip"):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, data in files.items():
            archive.writestr(member, data)
    return Path(name)


def apart(files):
    """The photos, under bare names as in the official archive, and the lists."""
    photos = {k.removeprefix("originalPics/"): v for k, v in files.items() if k.endswith(".jpg")}
    return photos, {k: v for k, v in files.items() if k.endswith(".txt")}


def read(places, custom=False):
    with open_source(places, custom=custom) as source:
        return [
            (s.key, s.split, s.id, s.objects.boxes.tolist(), s.image.path.read_bytes())
            for s in source.samples
        ]
