"""The ground truth from a user's labels, in any format that `convert` reads."""

import hashlib
import io
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.files import StrPath
from fddb360_datasets.formats.labels.reading import read_labels
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.scoring.names import photo_key
from fddb360_datasets.scoring.regions import Shapes, bounds
from fddb360_datasets.scoring.truth import Truth, axis_of, fddb_images, is_fddbs, only_split
from fddb360_datasets.store.protocols import LABEL_PROTOCOLS, checked_protocol
from fddb360_datasets.store.splits import SPLITS

if TYPE_CHECKING:
    from fddb360_datasets.lenses.camera import Camera

    # The command line passes a function from the frames' size to their camera.
    Lens = Camera | Callable[[tuple[int, int]], Camera]

_ROBOFLOW_COPY = re.compile(r"_\w+\.rf\.[0-9A-Za-z]+$")
_LAST_NUMBER = re.compile(r"\d+(?=[^\d/]*$)")
_SAME_SIZE = 0.8  # of a series' neighbours, for it to be a video
_PICTURE_SIDE = 768


def labelled_truth(
    source: Any,
    split: str | None = None,
    protocol: str | None = None,
    *,
    images: StrPath | None = None,
    truth_box_format: str | None = None,
    camera: "Lens | None" = None,
    groups: str | None = None,
) -> Truth:
    """Read one split. `images` is the photos' folder, and the rest is as for `evaluate`."""
    labels = read_labels(
        source,
        images,
        split=None if split in SPLITS else split,
        box_format=truth_box_format,
        photos=False,
        box_format_argument="truth_box_format",
    )
    is_path = isinstance(source, str | os.PathLike)
    label = os.path.basename(os.path.abspath(source)) if is_path else "labels"  # noqa: PTH100, PTH119
    if "ellipses" in labels.shapes:
        if protocol is not None:
            raise Fddb360Error(f"ellipses are scored as they are; leave out {argument('protocol')}")
    else:
        offered = LABEL_PROTOCOLS[::-1] if labels.has_rotated_boxes else LABEL_PROTOCOLS[:1]
        protocol = checked_protocol(protocol, offered, label)
    truth = replace(_truth(labels, label, protocol), files=[source] if is_path else [])

    if protocol is None and _is_fddb(truth):
        truth = _as_fddb(_split_of(truth, labels, split))
    else:
        split = split or (only_split(labels.splits, label) if labels.has_splits else None)
        truth = replace(_split_of(truth, labels, split), split=split, subset_of=None)
    if not len(truth.faces):
        raise Fddb360Error(f"{truth.title} has no label to find: all are crowds or ignored")
    if not truth.official:
        truth = replace(_grouped(truth, groups), digest=_digest(truth))
    return truth if camera is None else _seen_by(truth, camera)


def _truth(labels: Source, label: str, protocol: str | None) -> Truth:
    objects = [labels.sample(image, shapes=False).objects for image in range(len(labels))]
    if protocol is None:
        rows = np.concatenate([each.attributes["ellipse"] for each in objects])
    elif protocol == "rotated":
        rows = np.concatenate([np.reshape(each.polygons, (-1, 8)) for each in objects])  # type: ignore[arg-type]
    else:
        rows = np.concatenate([each.boxes for each in objects])
    image, ignored = np.arange(len(labels)).repeat(labels.counts), labels.columns["ignored"]
    shapes = Shapes(image, rows, labels.columns["class"].astype(np.int64) if protocol else None)
    faces, ids = shapes.take(~ignored), labels.source_ids
    numbered = all(isinstance(each, int) and abs(each) < 2**63 for each in ids)
    return Truth(
        label,
        labels.keys,
        labels.sizes.astype(np.int64),
        faces.image,
        faces.rows,
        ignored=shapes.take(ignored),
        image_ids=np.array(ids) if numbered else None,
        text_ids=() if numbered or ids == labels.keys else list(map(str, ids)),
        protocol=protocol,
        classes=dict(zip(labels.classes.ids, labels.classes.names, strict=True))
        if protocol
        else {},
        face_class=faces.classes,
        areas=np.concatenate([each.attributes["area"] for each in objects])[~ignored],
        pictures=partial(_pictures, labels),
    )


def _is_fddb(truth: Truth) -> bool:
    ends = np.searchsorted(truth.face_image, np.arange(1, len(truth.names)))
    return all(map(is_fddbs, truth.names, np.split(truth.faces, ends), truth.sizes.tolist()))


def _as_fddb(truth: Truth) -> Truth:
    """Named by the split that its photos make up, whichever lists were given."""
    folds, here = sorted(pin.fold for pin in photo_pins().values()), sorted(truth.folds.tolist())
    split = next((name for name in SPLITS if [f for f in folds if f in SPLITS[name]] == here), None)
    return replace(
        truth,
        label="FDDB",
        official=True,
        split=split,
        subset_of=None if split else len(folds),
        other_images=partial(fddb_images, fisheye=False),
    )


def _split_of(truth: Truth, labels: Source, split: str | None) -> Truth:
    """Labels of FDDB's photos also have its folds, and the splits that those make."""
    if split is None or split == "all":
        return truth
    if split in labels.splits:
        chosen = labels.splits[split]
    else:
        chosen = np.flatnonzero(np.isin(truth.folds, SPLITS[split]))
        if missing := set(SPLITS[split]) - set(truth.folds.tolist()):
            raise Fddb360Error(f"{truth.label} has no split {split}: it lacks fold {min(missing)}")
    return truth.subset(truth.names[image] for image in chosen)


def _grouped(truth: Truth, rule: str | None) -> Truth:
    """With the groups to resample by. Views and augmented copies of one photo stay together."""
    photos = [photo_key(_ROBOFLOW_COPY.sub("", name)) for name in truth.names]
    if rule == "image":
        return replace(truth, stated_groups=photos)
    if rule == "folder":
        return replace(truth, stated_groups=[name.rpartition("/")[0] for name in truth.names])
    if rule is not None:
        raise Fddb360Error(f"{argument('groups')} takes image or folder, not {rule!r:.80}")
    series = defaultdict(list)
    for image in truth.by_name.tolist():
        if not truth.fddb_folds[image]:
            series[_LAST_NUMBER.sub("*", _ROBOFLOW_COPY.sub("", truth.names[image]))].append(image)
    sizes, videos = truth.sizes.tolist(), []
    for pattern, images in series.items():
        same = sum(sizes[a] == sizes[b] for a, b in pairwise(images))
        if len({photos[image] for image in images}) > 2 and same >= _SAME_SIZE * (len(images) - 1):
            videos.append(pattern)
            for image in images:
                photos[image] = pattern
    remark = (
        f"Numbered images of one size, such as {min(videos, default='')!r}, are taken as frames of "
        f"one video. If they are separate photos, pass {argument('groups', 'image')}"
    )
    return replace(truth, stated_groups=photos, remarks=[remark] if videos else [])


def _digest(truth: Truth) -> str:
    """Of what is scored against, but not of the protocol, nor of where the photos are."""
    digest = hashlib.sha256(json.dumps([truth.names, list(truth.classes.values())]).encode())
    for shapes in (truth.as_shapes, truth.ignored):
        classes = () if shapes.classes is None else shapes.classes
        for column in (truth.sizes, shapes.image, bounds(shapes.rows), classes):
            digest.update(np.rint(column).astype("<i8").tobytes())
    return digest.hexdigest()[:16]


def _seen_by(truth: Truth, camera: "Lens") -> Truth:
    camera_for = camera if callable(camera) else camera.resized
    boxes = bounds(truth.faces)
    centres, radius = boxes[:, :2] + boxes[:, 2:] / 2, np.empty(len(boxes))
    for size, image in zip(*np.unique(truth.sizes, axis=0, return_index=True), strict=True):
        try:
            resized = camera_for(tuple(size.tolist()))
        except Fddb360Error as error:
            raise Fddb360Error(f"{truth.names[image]}: {error}") from None
        faces = (truth.sizes[truth.face_image] == size).all(axis=1)
        radius[faces] = resized.radius(centres[faces])
    return replace(truth, radius=radius, axis=axis_of(resized))


def _pictures(labels: Source, names: list[str]) -> dict[str, bytes]:
    """Small JPEG copies. Labels can be scored with no photos, so a missing one is left out."""
    jpegs = {}
    for name in names:
        with suppress(Fddb360Error):
            photo = labels.sample(labels.keys.index(name), shapes=False).image
            picture = Image.fromarray(photo.pixels())
            picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
            picture.save(jpeg := io.BytesIO(), "JPEG", quality=85)
            jpegs[name] = jpeg.getvalue()
    return jpegs
