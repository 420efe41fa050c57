"""The ground truth that detections are scored against."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.files import StrPath
from fddb360_datasets.formats.detections.run import image_key
from fddb360_datasets.formats.labels.fddb import ellipse_digest
from fddb360_datasets.geometry.labels import Labels
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.geometry.polygons import corners_of
from fddb360_datasets.scoring.names import OUTSIDE, NameIndex, whole_number
from fddb360_datasets.scoring.regions import NO_SHAPES, Shapes, bounds, first_bad_shape
from fddb360_datasets.store import naming
from fddb360_datasets.store.protocols import LABEL_PROTOCOLS
from fddb360_datasets.store.splits import PATCHES

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fddb360_datasets.lenses.camera import Camera
    from fddb360_datasets.store.reading import Store


class Origin(NamedTuple):
    """The dataset or the label files that a truth is a part of."""

    label: str
    official: bool = False  # the pinned FDDB-360, or FDDB
    store: "Store | None" = None
    files: Sequence[StrPath] = ()  # that it was read from, which no output may replace
    format: str | None = None  # of label files
    camera: "Camera | None" = None
    notes: Sequence[str] = ()  # for a result's notes
    pictures: Callable[[list[str]], Mapping[str, bytes]] | None = None  # JPEG files, by name
    turned: Mapping[str, int] = {}  # the EXIF orientation by which an image's labels were turned
    all_images: "Callable[[], Truth] | None" = None  # lists them, with their ids and folds


@dataclass(frozen=True, eq=False, repr=False)
class Truth:
    """M images and their N objects to find. `plain_truth` makes one, and a result has its own.

    Attributes:
        labels: The images and all their objects, ignored regions included.
        origin: What they are a part of.
        protocol: Which shapes are the truth: `paper`, `tight`, `upright` or `rotated`. None for
            plain FDDB and for arrays.
        split: The part of the dataset, or of the labels.
        digest: Of that part.
        subset_of: If only some images were chosen, how many there were to choose from.
    """

    labels: Labels
    origin: Origin
    protocol: str | None = None
    split: str | None = None
    digest: str | None = None
    subset_of: int | None = None
    parent: "Truth | None" = None  # that these images were chosen from
    cut_faces: Labels | None = None  # of FDDB-360
    stated_folds: np.ndarray | None = None  # see `folds`
    stated_groups: Sequence[Hashable] | None = None  # see `groups`

    # What a score was measured on.

    @property
    def label(self) -> str:
        """What the images are, such as `FDDB-360 1.0.0`."""
        return self.origin.label

    @property
    def store(self) -> "Store | None":
        """The dataset that it was read from, if any."""
        return self.origin.store

    @property
    def title(self) -> str:
        """What a score on this truth was measured on."""
        parts = [self.label]
        if self.split:
            parts.append(f"split {self.split}")
        if self.digest:
            parts.append(f"digest {self.digest}")
        if self.protocol:
            parts.append(f"{self.protocol} protocol")
        if len(names := list(self.classes.values())) == 1:
            parts.append(f"class {names[0]}")
        elif names:
            parts.append(f"{len(names):,} classes pooled")
        if self.subset_of:
            parts.append(f"a subset: {len(self.names):,} of {self.subset_of:,} images")
        return ", ".join(parts)

    def provenance(self) -> dict[str, Any]:
        """The title's parts, for JSON."""
        return {
            "dataset": self.label,
            "dataset_version": self.store.manifest.dataset_version if self.store else None,
            "official": self.origin.official and not self.subset_of,
            "split": self.split,
            "digest": self.digest,
            "protocol": self.protocol,
            "classes": list(self.classes.values()),
            "scored_on": self.title,
        }

    @property
    def own_labels(self) -> bool:
        """Whether these are a user's labels or a converted dataset, and not a form of FDDB."""
        return self.protocol in LABEL_PROTOCOLS

    @property
    def classes(self) -> dict[int, str]:
        """Each class's id in the labels, and its name. Empty for FDDB and for arrays."""
        classes = self.labels.classes
        return dict(zip(classes.ids, classes.names, strict=True)) if self.own_labels else {}

    @property
    def noun(self) -> str:
        """What text calls an object: `face` or `object`."""
        return "object" if {name.lower() for name in self.classes.values()} - {"face"} else "face"

    # The objects.

    @cached_property
    def targets(self) -> Shapes:
        """The objects to find, in the protocol's shapes."""
        return self._shapes(~self.labels.objects.ignored)

    @cached_property
    def ignored(self) -> Shapes:
        """Regions in which a detection counts neither as true nor as false."""
        return self._shapes(self.labels.objects.ignored)

    @cached_property
    def cut(self) -> Shapes:
        """Faces that are mostly out of view. They only explain false positives."""
        if self.cut_faces is None:
            return NO_SHAPES
        return Shapes(self.cut_faces.owners, self.cut_faces.objects.boxes.astype(np.float64))

    @property
    def faces(self) -> np.ndarray:
        """The objects to find: N × 4 `x y w h`, N × 5 `major minor angle x y`, or N × 8 corners."""
        return self.targets.rows

    @property
    def face_image(self) -> np.ndarray:
        """For each of `faces`, the index of its image, ascending."""
        return self.targets.image

    @cached_property
    def radius(self) -> np.ndarray | None:
        """Each object's distance from a fisheye's centre, 1 being the rim; or None."""
        return self.attribute("radius")

    def attribute(self, name: str) -> np.ndarray | None:
        """The labels' numbers of this name, such as `area`, for the objects to find; or None."""
        values = self.labels.objects.attributes.get(name)
        return None if values is None else values[~self.labels.objects.ignored].astype(np.float64)

    def _shapes(self, chosen: np.ndarray) -> Shapes:
        objects = self.labels.objects
        ellipses = objects.attributes.get("ellipse")
        if self.protocol == "rotated":
            rows = corners_of(objects)[chosen].reshape(-1, 8)
        elif ellipses is not None and not np.isnan(ellipses[chosen]).any():
            rows = ellipses[chosen]
        else:
            rows = objects.boxes[chosen]
        classes = objects.classes[chosen].astype(np.int64) if self.own_labels else None
        return Shapes(self.labels.owners[chosen], rows.astype(np.float64), classes)

    # The images.

    @cached_property
    def names(self) -> list[str]:
        """The images' names."""
        return list(self.labels.keys)

    @property
    def sizes(self) -> np.ndarray:
        """M × 2 widths and heights, in pixels."""
        return self.labels.sizes

    @cached_property
    def image_ids(self) -> np.ndarray | None:
        """The images' COCO ids, if they have numbers."""
        ids = self.labels.ids
        are_numbers = all(isinstance(each, int) and abs(each) < 2**63 for each in ids)
        return np.array(ids, np.int64) if are_numbers else None

    @cached_property
    def folds(self) -> np.ndarray:
        """Each image's fold: as stated, else that of its photo in FDDB, else 0."""
        return self.fddb_folds if self.stated_folds is None else self.stated_folds

    @cached_property
    def fddb_folds(self) -> np.ndarray:
        """Each image's fold in FDDB, going by its name; 0 if FDDB has no such photo."""
        fold_of = {name: pin.fold for name, pin in photo_pins().items()}
        if not fold_of.keys() >= set(self.names):  # FDDB's own names spare `fddb-evaluate` 2 ms
            fold_of = {naming.file_stem(name): fold for name, fold in fold_of.items()}
            return np.array([fold_of.get(photo, 0) for photo in self._photos], np.int64)
        return np.array([fold_of[name] for name in self.names], np.int64)

    @cached_property
    def whole_folds(self) -> tuple[int, ...]:
        """The folds that are scored in full."""
        if self.subset_of:
            return ()
        if self.store:
            return tuple(sorted(set(self.folds.tolist()) - {0}))
        whole = np.bincount([pin.fold for pin in photo_pins().values()])
        here = np.bincount(self.folds, minlength=len(whole))
        return tuple(fold for fold in range(1, len(whole)) if here[fold] >= whole[fold])

    @cached_property
    def groups(self) -> np.ndarray:
        """Each image's group, from 0. Images are independent only across groups.

        Unless they are stated, a group is the views of one photo.
        """
        keys = self._photos if self.stated_groups is None else list(map(str, self.stated_groups))
        number_of = {key: number for number, key in enumerate(sorted(set(keys)))}
        return np.array([number_of[key] for key in keys], np.int64)

    @cached_property
    def by_name(self) -> np.ndarray:
        """The images' indices, in the order of a sorted list of their files."""
        return np.array(sorted(range(len(self.names)), key=self.names.__getitem__), np.int64)

    @cached_property
    def wholes(self) -> "list[Truth]":
        """The larger sets that these images lie in, the largest last.

        Detections on their other images are left out and counted, and not refused.
        """
        larger = [self.parent] if self.parent else []
        return [*larger, self.origin.all_images()] if self.origin.all_images else larger

    @cached_property
    def index(self) -> NameIndex:
        return NameIndex(self.names, self._other_names, by_ending=self.own_labels)

    @cached_property
    def image_of_id(self) -> dict[str, int]:
        """Each image's index, by its id as text."""
        pairs = enumerate(zip(self.labels.ids, self.names, strict=True))
        return {str(its_id): image for image, (its_id, name) in pairs if its_id != name}

    @cached_property
    def image_of_number(self) -> dict[Any, int]:
        """The images whose file's name is a number, by that number; none if two share one."""
        numbers = [whole_number(naming.base_key(name)) for name in self.names]
        found = {number: image for image, number in enumerate(numbers) if number is not None}
        return found if len(found) == len(numbers) - numbers.count(None) else {}

    def find(self, keys: Sequence[str | int], source: str, are_names: bool) -> list[int | None]:
        """For each name or id, the index of its image; OUTSIDE if it is not scored; else None.

        `are_names` says that the `source` calls them names. They are then read as ids only if
        none is a name. Elsewhere a number is an id, and text that could be either is refused.
        """
        found = []
        for key in keys:
            image = self.index.find(key) if isinstance(key, str) else None
            if image is None and (are_names or self.image_ids is None):
                image = self.image_of_number.get(whole_number(key))  # leading zeros get lost
            found.append(image)
        if are_names and any(image is not None for image in found):
            return found
        for place, key in enumerate(keys):
            if found[place] is None:
                number = whole_number(key) if self.image_ids is not None else None
                found[place] = self._with_id(key if number is None else number)
            elif self.image_of_id.get(str(key), found[place]) != found[place]:
                raise Fddb360Error(
                    f"{source}: {key!r} is the name of one image and the id of another",
                    "Write names with their extension, or ids as numbers in COCO results.",
                )
        return found

    def subset(self, images: Iterable[Any]) -> "Truth":
        """The same truth for only these images, given by name or id."""
        given = list(map(image_key, images))
        are_names = self.own_labels and all(isinstance(name, str) for name in given)
        found = self.find(given, argument("images"), are_names)
        for name, image in zip(given, found, strict=True):
            if image is None or image == OUTSIDE:
                why = self.index.why_unknown(str(name)) if image is None else "it is outside them"
                raise Fddb360Error(
                    f"{argument('images')} names {name!r:.200}, which is not among the images "
                    f"of {self.title}: {why}"
                )
        if not found:
            raise Fddb360Error(f"{argument('images')} names no image")
        return self.take(np.unique(np.array(found)))

    def take(self, images: np.ndarray) -> "Truth":
        """The same truth for only the images with these ascending indices."""
        if len(images) == len(self.names):
            return self
        return replace(
            self,
            labels=self.labels.subset(images),
            subset_of=self.subset_of or len(self.names),
            parent=self.parent or self,
            cut_faces=self.cut_faces and self.cut_faces.subset(images),
            stated_folds=self.folds[images],
            stated_groups=self.stated_groups and self.groups[images].tolist(),
        )

    def _with_id(self, given: str | int) -> int | None:
        image = self.image_of_id.get(str(given))
        if image is None and any(str(given) in whole.image_of_id for whole in self.wholes):
            return OUTSIDE
        return image

    def _other_names(self) -> list[str]:
        return [name for whole in self.wholes for name in whole.names]

    @cached_property
    def _photos(self) -> list[str]:
        return [naming.without_view(naming.name_key(name)) for name in self.names]


def only_split(splits: Collection[str], source: object) -> str:
    """The source's only split. With several, the user must choose: `all` would mix them."""
    if len(splits) > 1:
        raise Fddb360Error(
            f"{source} has the splits {', '.join(splits)}", f"Choose one with {argument('split')}."
        )
    return next(iter(splits))


def fddb_images(fisheye: bool) -> Truth:
    """The images of FDDB-360 or of FDDB, whether or not they are at hand. They have no objects."""
    names = list(photo_pins())
    ids: Sequence[int | str] = names
    if fisheye:
        patches = range(1, PATCHES + 1)
        ids = [naming.image_id(photo, patch) for photo in range(len(names)) for patch in patches]
        names = [naming.image_name(photo, patch) for photo in names for patch in patches]
    return Truth(replace(labels_of(names, np.zeros((len(names), 2))), ids=ids), Origin("FDDB"))


def fddb_like(names: Sequence[str]) -> Callable[[], Truth]:
    """A function that lists FDDB-360's images if these names are like them, and else FDDB's."""
    return partial(fddb_images, fisheye=any(map(naming.is_view, names[:1])))


def plain_truth(
    regions: "Mapping[str, ArrayLike]",
    sizes: Mapping[str, Sequence[int]],
    label: str | None = None,
    *,
    radius: "Mapping[str, ArrayLike] | None" = None,
    ignored: "Mapping[str, ArrayLike] | None" = None,
    groups: Mapping[str, Hashable] | None = None,
) -> Truth:
    """Ground truth from arrays, for `evaluate_on`. Each argument is keyed by the image's name.

    Args:
        regions: N × 4 boxes (x, y, w, h) or N × 5 ellipses (major, minor, angle, x, y), in
            pixels and radians.
        sizes: Width and height in pixels.
        label: What results call these images. By default `FDDB` if they have its names, sizes
            and ellipses, and otherwise `custom ground truth`.
        radius: Each object's distance from a fisheye's centre, 1 being the rim.
        ignored: Boxes or ellipses in which a detection counts neither as true nor as false.
        groups: Images with the same value, such as the frames of one video, are resampled together.

    Example:
        >>> plain_truth({"a": [[10, 10, 40, 50]]}, {"a": (640, 480)}).title
        'custom ground truth'
    """
    names = list(regions)
    for name, values in {"sizes": sizes, "groups": regions if groups is None else groups}.items():
        if missing := [image for image in names if image not in values]:
            raise Fddb360Error(f"{name}= has nothing for {missing[0]!r}")
    if strays := [image for image in ignored or () if image not in regions]:
        raise Fddb360Error(f"ignored= names {strays[0]!r}, which regions= does not")
    targets, aside = _shapes(names, regions, "regions"), _shapes(names, ignored or {}, "ignored")
    radii = None
    if radius is not None:
        each = [np.ravel(radius.get(name, ())) for name in names]
        if list(map(len, each)) != np.bincount(targets.image, minlength=len(names)).tolist():
            raise Fddb360Error("radius= needs one number for each face")
        radii = np.concatenate([np.empty(0), *each])
    image_sizes = np.array([sizes[name] for name in names], np.int64).reshape(-1, 2)
    official = is_fddb(names, image_sizes, targets)
    label = label or ("FDDB" if official else "custom ground truth")
    return Truth(
        labels_of(names, image_sizes, targets, aside, radii),
        Origin(label, official, all_images=fddb_like(names)),
        stated_groups=None if groups is None else [groups[name] for name in names],
    )


def labels_of(
    names: list[str],
    sizes: np.ndarray,
    targets: Shapes = NO_SHAPES,
    ignored: Shapes = NO_SHAPES,
    radius: np.ndarray | None = None,
) -> Labels:
    """Make `Labels` with no ids and no classes from boxes or ellipses."""
    owners = np.append(targets.image, ignored.image)
    attributes = {"ellipse": np.vstack([_as_ellipses(targets), _as_ellipses(ignored)])}
    if radius is not None:
        attributes["radius"] = np.append(radius, np.zeros(len(ignored.image)))
    boxes = np.vstack([bounds(targets.rows), bounds(ignored.rows)])
    is_ignored = np.arange(len(owners)) >= len(targets.image)
    objects = Objects(boxes, ignored=is_ignored, attributes=attributes)
    order = np.argsort(owners, kind="stable")
    return Labels(names, names, sizes, objects[order], owners[order])


def _shapes(names: list[str], given: "Mapping[str, ArrayLike]", what: str) -> Shapes:
    tables = [np.asarray(given.get(name, ()), np.float64) for name in (names if given else ())]
    filled = [rows for rows in tables if rows.size] or [np.empty((0, 4))]
    if {rows.shape[1:] for rows in filled} not in ({(4,)}, {(5,)}):
        raise Fddb360Error(f"{what}= must all be N × 4 boxes, or all N × 5 ellipses")
    counts = np.array([len(rows) if rows.size else 0 for rows in tables], np.int64)
    shapes = Shapes(np.repeat(np.arange(len(counts)), counts), np.concatenate(filled))
    if fault := first_bad_shape(shapes.rows):
        raise Fddb360Error(f"{what}[{names[shapes.image[fault[0]]]!r}]: {fault[1]}")
    return shapes


def _as_ellipses(shapes: Shapes) -> np.ndarray:
    """The attribute `ellipse`, which is NaN for a box."""
    return shapes.rows if shapes.rows.shape[1] == 5 else np.full((len(shapes.rows), 5), np.nan)


def is_fddb(names: Sequence[str], sizes: np.ndarray, targets: Shapes) -> bool:
    """Whether all the images are FDDB's photos, with their sizes and their ellipses."""
    pins, starts = photo_pins(), targets.image.searchsorted(np.arange(len(names) + 1)).tolist()
    for image, (name, size) in enumerate(zip(names, sizes.tolist(), strict=True)):
        pin = pins.get(name.removesuffix(".jpg"))
        if pin is None or size != [pin.width, pin.height]:
            return False
        if ellipse_digest(targets.rows[starts[image] : starts[image + 1]]) != pin.ellipses:
            return False
    return bool(names)
