"""The ground truth from a user's labels, in any format that `convert` reads."""

import hashlib
import io
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from fddb360_datasets.errors import Fddb360Error, argument, counted, errors_at
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.files import StrPath, located
from fddb360_datasets.formats.labels.reading import read_labels
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.formats.labels.tally import OBJECTS, OTHER_SPLIT, Tally
from fddb360_datasets.scoring.regions import bounds, centres
from fddb360_datasets.scoring.truth import Origin, Truth, fddb_like, is_fddb, only_split
from fddb360_datasets.store.naming import base_key, without_view
from fddb360_datasets.store.protocols import checked_protocol
from fddb360_datasets.store.splits import SPLITS, photo_groups

if TYPE_CHECKING:
    from fddb360_datasets.lenses.camera import Camera

    # The command line passes a function from some frames' size and files to their camera.
    Lens = Camera | Callable[[tuple[int, int], list[Path]], Camera]

_PICTURE_SIDE = 768


def labelled_truth(
    source: Any,
    split: str | None = None,
    protocol: str | None = None,
    *,
    photos: StrPath | None = None,
    truth_box_format: str | None = None,
    camera: "Lens | None" = None,
    groups: str | None = None,
    needed: Iterable[object] = (),
) -> Truth:
    """Read one split. The arguments are those of `evaluate`.

    If only the images that are named in `needed` will be scored, the others may have faults.
    """
    read_photos = partial(
        read_labels,
        source,
        photos,
        split=None if split in SPLITS else split,
        box_format=truth_box_format,
        photos=False,
        images_argument="photos",
        box_format_argument="truth_box_format",
    )
    stems, seen = {base_key(str(name)) for name in needed}, set[str]()
    try:
        read = read_photos()
    except Fddb360Error:
        if not stems:
            raise

        def is_needed(name: str) -> bool:
            seen.add(name)
            return base_key(name) in stems

        read = read_photos(only=is_needed)
    labels, files = read.labels, [source] if isinstance(source, str | os.PathLike) else []
    label = located(source).name if files else "labels"
    if "ellipse" not in labels.objects.attributes:
        are_rotated = labels.objects.polygons is not None
        offered = ("rotated", "upright") if are_rotated else ("upright",)
        protocol = checked_protocol(protocol, offered, label)
    elif protocol is not None:
        raise Fddb360Error("ellipses are scored as they are", f"Leave out {argument('protocol')}.")
    notes = [f"In the labels: {line.rstrip('.')}" for line in _worth_saying(read.tally)]
    turns = zip(labels.keys, read.photos["turn"].tolist(), strict=True)
    origin = Origin(
        label,
        files=files,
        format=read.format,
        notes=notes,
        pictures=partial(_pictures, read),
        turned={name: turn for name, turn in turns if turn > 1},
    )
    truth = Truth(labels, origin, protocol)

    if protocol is None and is_fddb(truth.names, truth.sizes, truth.targets):
        truth = _as_fddb(_split_of(truth, read, split))
    else:
        split = split or (only_split(read.splits, label) if read.has_splits else None)
        truth = replace(_split_of(truth, read, split), split=split, subset_of=len(seen) or None)
        truth = replace(_grouped(truth, read, groups), digest=_digest(truth))
    if not len(truth.targets.rows):
        raise Fddb360Error(f"{truth.title} has no label to find: all are crowds or ignored")
    return truth if camera is None else _seen_by(truth, camera, read, stems)


def _worth_saying(tally: Tally) -> list[str]:
    """What bears on a score: the objects that were dropped, and the tally's remarks."""
    dropped = [
        f"{counted(count, OBJECTS)} left out: {cause}"
        for cause, count in tally.left_out(OBJECTS).items()
        if cause != OTHER_SPLIT
    ]
    return dropped + tally.remarks()


def _as_fddb(truth: Truth) -> Truth:
    """Named by the split that its photos make up, whichever lists were given."""
    folds, here = sorted(pin.fold for pin in photo_pins().values()), sorted(truth.folds.tolist())
    split = next((name for name in SPLITS if [f for f in folds if f in SPLITS[name]] == here), None)
    others = fddb_like(truth.names)
    origin = truth.origin._replace(label="FDDB", official=True, notes=(), all_images=others)
    return replace(truth, origin=origin, split=split, subset_of=None if split else len(folds))


def _split_of(truth: Truth, read: Source, split: str | None) -> Truth:
    """Labels of FDDB's photos also have its folds, and the splits that those make."""
    if split is None or split == "all":
        return truth
    if split in read.splits:
        return truth.take(read.splits[split])
    if missing := set(SPLITS[split]) - set(truth.folds.tolist()):
        raise Fddb360Error(f"{truth.label} has no split {split}: it lacks fold {min(missing)}")
    return truth.take(np.flatnonzero(np.isin(truth.folds, SPLITS[split])))


def _grouped(truth: Truth, read: Source, rule: str | None) -> Truth:
    """With the groups to resample by. Views and augmented copies of one photo stay together."""
    original = dict(zip(read.labels.keys, read.originals, strict=True))
    photos = [without_view(original[name]) for name in truth.names]
    if rule is None and truth.fddb_folds.all():  # its photos are numbered, and are no video
        rule = "image"
    groups, videos = photo_groups(photos, truth.sizes.tolist(), rule)
    notes = list(truth.origin.notes)
    if videos:
        notes.append(
            f"Numbered images of one size, such as {videos[0]!r}, are taken as frames of one "
            f"video. If they are separate photos, pass {argument('groups', 'image')}"
        )
    return replace(truth, origin=truth.origin._replace(notes=notes), stated_groups=groups)


def _digest(truth: Truth) -> str:
    """Of what is scored against, but not of the protocol, nor of where the photos are."""
    digest = hashlib.sha256(json.dumps([truth.names, list(truth.classes.values())]).encode())
    for shapes in (truth.targets, truth.ignored):
        classes = () if shapes.classes is None else shapes.classes
        for column in (truth.sizes, shapes.image, bounds(shapes.rows), classes):
            digest.update(np.rint(column).astype("<i8").tobytes())
    return digest.hexdigest()[:16]


def _seen_by(truth: Truth, camera: "Lens", read: Source, needed: set[str]) -> Truth:
    """With each object's radius. Sizes that no needed image has may be another camera's."""
    objects, sizes = truth.labels.objects, truth.labels.object_sizes
    radius = np.full(len(objects), np.nan)
    images = [image for image, name in enumerate(truth.names) if base_key(name) in needed]
    of_each_size = {tuple(truth.sizes[at].tolist()): at for at in images or range(len(truth.names))}
    for size, image in of_each_size.items():
        with errors_at(truth.names[image]):
            resized = _for_photos(camera, size, read)
        chosen = (sizes == size).all(axis=1)
        radius[chosen] = resized.radius(centres(objects.boxes[chosen]))
    objects = replace(objects, attributes={**objects.attributes, "radius": radius})
    labels = replace(truth.labels, objects=objects)
    return replace(truth, labels=labels, origin=truth.origin._replace(camera=resized))


def _for_photos(camera: "Lens", size: tuple[int, int], read: Source) -> "Camera":
    """The camera at this size. A field that was not stated is found from the photos."""
    if callable(camera):
        return camera(size, _local_photos(read, size))
    from fddb360_datasets.lenses.disc import with_lit_field

    return with_lit_field(camera.resized(size), _local_photos(read, size))


def _local_photos(read: Source, size: tuple[int, int]) -> list[Path]:
    """The files of the photos of this size that were found on this machine."""
    found = np.flatnonzero((read.labels.sizes == size).all(axis=1) & (read.photos["bytes"] > 0))
    paths = (read.folders[place].joinpath(read.files[place]) for place in found.tolist())
    return [path for path in paths if isinstance(path, Path)]


def _pictures(read: Source, names: list[str]) -> dict[str, bytes]:
    """Small JPEG copies. Labels can be scored with no photos, so a missing one is left out."""
    jpegs = {}
    for name in names:
        with suppress(Fddb360Error):
            photo = read[read.labels.keys.index(name)].image
            picture = Image.fromarray(photo.pixels())
            picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
            picture.save(jpeg := io.BytesIO(), "JPEG", quality=85)
            jpegs[name] = jpeg.getvalue()
    return jpegs
