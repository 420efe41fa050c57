"""The ground truth as FDDB's own evaluator takes it: annotations, an image list and the images."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.files import local_path
from fddb360_datasets.formats.labels.fddb import read_faces
from fddb360_datasets.formats.text import numbered_lines
from fddb360_datasets.scoring.names import NameIndex
from fddb360_datasets.scoring.regions import Shapes, first_bad_shape
from fddb360_datasets.scoring.truth import Origin, Truth, fddb_like, labels_of


def annotations_truth(
    annotations: str, image_list: str | None, images: str | None, extension: str | None
) -> Truth:
    """Read what `-a`, `-l`, `-i` and `-z` name. Without `-i`, the photos must be FDDB's."""
    found = read_faces(local_path(annotations), annotations)
    faces = found.rows
    if not len(faces):
        raise Fddb360Error(f"{annotations}: holds no faces")
    if fault := first_bad_shape(faces):
        raise Fddb360Error(f"{annotations}:{found.row_lines[fault[0]]}: {fault[1]}")
    shapes = Shapes(np.arange(len(found.names)).repeat(found.counts), faces)
    unsized = labels_of(found.names, np.zeros((len(found.names), 2), np.int64), shapes)
    truth = Truth(unsized, Origin(annotations, all_images=fddb_like(found.names)))
    if image_list is not None:
        truth = truth.subset(name for _, name in numbered_lines(local_path(image_list), image_list))
    if not len(truth.faces):
        raise Fddb360Error(f"{image_list}: none of the images listed has a face in {annotations}")
    names = truth.names
    sizes = _known_sizes(names) if images is None else _read_sizes(names, images, extension)
    labels = replace(truth.labels, sizes=np.array(sizes, np.int64))
    return replace(truth, labels=labels, subset_of=None)  # a list may hold whole folds


def _known_sizes(names: list[str]) -> list[tuple[int, int]]:
    """The sizes of FDDB's photos, from the table that the package ships."""
    pins, sizes = list(photo_pins().values()), []
    index = NameIndex(list(photo_pins()), list)
    for name in names:
        if (photo := index.find(name)) is None:
            raise Fddb360Error(
                f"{name!r} is no photo of FDDB's, so its size is unknown",
                "Pass the folder of images with -i.",
            )
        sizes.append((pins[photo].width, pins[photo].height))
    return sizes


def _read_sizes(names: list[str], images: str, extension: str | None) -> list[tuple[int, int]]:
    """The photos' upright sizes. Only headers are read, without the checks that a source gets."""
    from PIL import ExifTags, Image

    def path_of(name: str, extension: str) -> str:
        return f"{images or '.'}/{name.removesuffix(extension)}{extension}".replace("\\", "/")

    if extension is None:  # FDDB's photos are JPEG files, and its evaluator's default is PPM
        extension = ".ppm" if Path(path_of(names[0], ".ppm")).exists() else ".jpg"
    sizes = []
    for name in names:
        path = path_of(name, extension)
        try:
            with Image.open(path) as image:  # reads the header alone
                exif = image.getexif() if "exif" in image.info else {}
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise Fddb360Error(
                f"cannot read the image {path}: {getattr(error, 'strerror', None) or error}",
                "Check -i and -z; FDDB's own photos need neither.",
            ) from None
        # OpenCV, and so the official evaluator, turns a photo upright as it reads it.
        on_its_side = exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        sizes.append(image.size[::-1] if on_its_side else image.size)
    return sizes
