"""The ground truth that detections are scored against."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.files import StrPath
from fddb360_datasets.formats.detections.listing import image_key
from fddb360_datasets.formats.labels.fddb import ellipse_digest
from fddb360_datasets.scoring.names import OUTSIDE, NameIndex, name_key, photo_key
from fddb360_datasets.scoring.regions import Shapes, first_bad_shape
from fddb360_datasets.store.protocols import LABEL_PROTOCOLS
from fddb360_datasets.store.splits import PATCHES

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fddb360_datasets.lenses.camera import Camera
    from fddb360_datasets.store.reading import Store

# From images' names to their JPEG bytes, for those that are at hand.
Pictures = Callable[[list[str]], Mapping[str, bytes]]


class KnownImage(NamedTuple):
    """A real image, which may lie outside those being scored."""

    name: str
    image_id: int | None = None
    fold: int = 0


def _no_shapes() -> Shapes:
    return Shapes(np.empty(0, np.int64), np.empty((0, 4)))


@dataclass(frozen=True, eq=False, repr=False)
class Truth:
    """Images and their faces. `plain_truth` makes one, and a result keeps its own as `truth`.

    The objects to be found are called faces, whatever their class.

    Attributes:
        label: What the images are, such as `FDDB-360 1.0.0`.
        names: The M images' names.
        sizes: M × 2 widths and heights, in pixels.
        face_image: For each of N faces, the index of its image, ascending.
        faces: N × 4 `x y w h`, N × 5 `major minor angle x y`, or N × 8 rotated boxes' corners.
        radius: Each face's distance from a fisheye's centre, 1 being the rim; or None.
        ignored: Regions in which a detection counts neither as true nor as false.
        cut: Faces that are mostly out of view. They only explain false positives.
        image_ids: The M images' COCO ids, if they have any.
        store: The dataset that it was read from, if any.
        split: The part of that dataset, or of the labels.
        digest: Of that part.
        protocol: Which shapes are the truth: `paper`, `tight`, `upright` or `rotated`. None for
            plain FDDB and for arrays.
        classes: Each class's id in the labels, and its name. Empty for FDDB and for arrays.
        face_class: Each face's place in `classes`; None if that is empty.
        subset_of: If only some images were chosen, how many there were to choose from.
    """

    label: str
    names: list[str]
    sizes: np.ndarray
    face_image: np.ndarray
    faces: np.ndarray
    radius: np.ndarray | None = None
    ignored: Shapes = field(default_factory=_no_shapes)
    cut: Shapes = field(default_factory=_no_shapes)
    image_ids: np.ndarray | None = None
    store: "Store | None" = None
    split: str | None = None
    digest: str | None = None
    subset_of: int | None = None
    protocol: str | None = None
    classes: Mapping[int, str] = field(default_factory=dict)
    face_class: np.ndarray | None = None
    areas: np.ndarray | None = None  # as the labels state them, for COCO's size bands
    text_ids: Sequence[str] = ()  # the images' COCO ids, where those are no numbers
    axis: tuple[float, float] = (0.5, 0.5)  # the fisheye's centre, in shares of the image's size
    official: bool = False  # the pinned FDDB-360, or FDDB
    remarks: Sequence[str] = ()  # for a result's notes
    pictures: Pictures | None = None
    files: Sequence[StrPath] = ()  # that it was read from, which no output may replace
    stated_folds: np.ndarray | None = None  # see `folds`
    stated_groups: Sequence[Hashable] | None = None  # see `groups`
    # Lists more real images, whose detections are left out rather than refused.
    other_images: Callable[[], Iterable[KnownImage]] = tuple

    @property
    def title(self) -> str:
        """What a score on this truth was measured on."""
        title = self.label
        for part, value in (("split", self.split), ("digest", self.digest)):
            title += f", {part} {value}" if value else ""
        if self.protocol:
            title += f", {self.protocol} protocol"
        if len(names := list(self.classes.values())) == 1:
            title += f", class {names[0]}"
        elif names:
            title += f", {len(names):,} classes pooled"
        if self.subset_of:
            title += f", a subset: {len(self.names):,} of {self.subset_of:,} images"
        return title

    def provenance(self) -> dict[str, Any]:
        """The title's parts, for JSON."""
        return {
            "dataset": self.label,
            "dataset_version": self.store.manifest.dataset_version if self.store else None,
            "official": self.official and not self.subset_of,
            "split": self.split,
            "digest": self.digest,
            "protocol": self.protocol,
            "classes": list(self.classes.values()),
            "scored_on": self.title,
        }

    @property
    def noun(self) -> str:
        """What text calls one of `faces`."""
        return "object" if {name.lower() for name in self.classes.values()} - {"face"} else "face"

    @property
    def own_labels(self) -> bool:
        """Whether these are a user's labels or a converted dataset, and not a form of FDDB."""
        return self.protocol in LABEL_PROTOCOLS

    @property
    def as_shapes(self) -> Shapes:
        return Shapes(self.face_image, self.faces, self.face_class)

    @cached_property
    def folds(self) -> np.ndarray:
        """Each image's fold: as stated, else that of its photo in FDDB, else 0."""
        return self.fddb_folds if self.stated_folds is None else self.stated_folds

    @cached_property
    def fddb_folds(self) -> np.ndarray:
        """Each image's fold in FDDB, going by its name; 0 if FDDB has no such photo."""
        pins = photo_pins()
        if all(name in pins for name in self.names):  # as `fddb-evaluate` usually has them
            return np.array([pins[name].fold for name in self.names], np.int64)
        fold_of = {name_key(name): pin.fold for name, pin in pins.items()}
        return np.array([fold_of.get(photo, 0) for photo in self._photos], np.int64)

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
    def index(self) -> NameIndex:
        return NameIndex(self.names, self._other_names, by_ending=self.own_labels)

    @cached_property
    def known_images(self) -> list[KnownImage]:
        """Every real image, inside this truth or not."""
        known = {image.name: image for image in self.other_images()}
        if self.image_ids is not None:
            own = map(KnownImage, self.names, self.image_ids.tolist(), self.folds.tolist())
            known |= {image.name: image for image in own}
        return list(known.values())

    def find(self, given: str | int) -> int | None:
        """The index of the image with this name or id; OUTSIDE if it is not scored; else None."""
        may_be_id = isinstance(given, int) or self.text_ids
        if may_be_id and (image := self.image_of_id.get(str(given))) is not None:
            return image
        if isinstance(given, str):
            return self.index.find(given)
        if given in self._known_ids:
            return OUTSIDE
        # A number is never an id in one place and a name in another.
        return self.numbered.get(given) if self.image_ids is None else None

    @cached_property
    def numbered(self) -> dict[int, int]:
        """The images whose file's name is a number, by that number; none if two share one."""
        stems = [name_key(name.rpartition("/")[2]) for name in self.names]
        found = [(int(stem), image) for image, stem in enumerate(stems) if stem.isdecimal()]
        return dict(found) if len(dict(found)) == len(found) else {}

    def subset(self, images: Iterable[Any]) -> "Truth":
        """The same truth for only these images, given by name or id."""
        keep = np.zeros(len(self.names), bool)
        for given in map(image_key, images):
            image = self.find(given)
            if image is None and str(given).isdecimal():
                image = self.find(int(given))
            if image is None or image == OUTSIDE:
                why = self.index.why_unknown(str(given)) if image is None else "it is outside them"
                raise Fddb360Error(
                    f"{argument('images')} names {given!r:.200}, which is not among the images "
                    f"of {self.title}: {why}"
                )
            keep[image] = True
        if not keep.any():
            raise Fddb360Error(f"{argument('images')} names no image")
        if keep.all():
            return self
        images, new_index = np.flatnonzero(keep).tolist(), keep.cumsum() - 1

        def kept(shapes: Shapes) -> Shapes:
            inside = shapes.take(keep[shapes.image])
            return inside._replace(image=new_index[inside.image])

        fewer = self._with_faces(keep[self.face_image])
        return replace(
            fewer,
            names=[self.names[image] for image in images],
            sizes=self.sizes[keep],
            face_image=new_index[fewer.face_image],
            ignored=kept(self.ignored),
            cut=kept(self.cut),
            image_ids=None if self.image_ids is None else self.image_ids[keep],
            text_ids=self.text_ids and [self.text_ids[image] for image in images],
            subset_of=self.subset_of or len(self.names),
            stated_folds=self.folds[keep],
            stated_groups=self.stated_groups and self.groups[keep].tolist(),
            other_images=self._all_images,
        )

    def only_class(self, place: int) -> "Truth":
        """The same truth for only the class at this place in `classes`."""
        fewer = self._with_faces(self.as_shapes.of_class(place))
        return replace(
            fewer,
            classes=dict([list(self.classes.items())[place]]),
            face_class=np.zeros(len(fewer.faces), np.int64),
            ignored=self.ignored.take(self.ignored.of_class(place))._replace(classes=None),
        )

    def _with_faces(self, kept: np.ndarray) -> "Truth":
        names = "face_image", "faces", "face_class", "radius", "areas"
        columns = {name: getattr(self, name) for name in names}
        return replace(self, **{name: c[kept] for name, c in columns.items() if c is not None})

    def _all_images(self) -> list[KnownImage]:
        named = map(KnownImage, [*self.names, *self.text_ids])
        return [*named, *self.known_images]  # the later has id and fold

    def _other_names(self) -> list[str]:
        return [image.name for image in self.known_images]

    @cached_property
    def _photos(self) -> list[str]:
        return list(map(photo_key, self.names))

    @cached_property
    def image_of_id(self) -> dict[str, int]:
        """By each id as text."""
        ids = self.text_ids if self.image_ids is None else self.image_ids.tolist()
        return {str(image_id): image for image, image_id in enumerate(ids)}

    @cached_property
    def _known_ids(self) -> set[int | None]:
        return {image.image_id for image in self.known_images}


def only_split(splits: Collection[str], source: object) -> str:
    """The split to score if none is named. `all` would put training images among the test's."""
    if len(splits) > 1:
        raise Fddb360Error(
            f"{source} has the splits {', '.join(splits)}. Choose one with {argument('split')}."
        )
    return next(iter(splits))


def axis_of(camera: "Camera | None") -> tuple[float, float]:
    """Where the lens's axis meets the frame, in shares of its size."""
    x, y = (0.5, 0.5) if camera is None else camera.project([0, 0, 1]) / camera.size
    return float(x), float(y)


def fddb_images(fisheye: bool, more: Iterable[str] = ()) -> list[KnownImage]:
    """The images of FDDB-360 or of FDDB, whether or not they are at hand, and these others."""
    pins, others = photo_pins(), list(map(KnownImage, more))
    if not fisheye:
        return others + [KnownImage(name, None, pin.fold) for name, pin in pins.items()]
    from fddb360_datasets.store.schema import image_id, image_name

    return others + [
        KnownImage(image_name(photo, patch), image_id(position, patch), pin.fold)
        for position, (photo, pin) in enumerate(pins.items())
        for patch in range(1, PATCHES + 1)
    ]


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
        radius: Each face's distance from a fisheye's centre, 1 being the rim.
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
    faces = _shapes(names, regions, "regions")
    radii = None
    if radius is not None:
        each = [np.ravel(radius.get(name, ())) for name in names]
        if list(map(len, each)) != np.bincount(faces.image, minlength=len(names)).tolist():
            raise Fddb360Error("radius= needs one number for each face")
        radii = np.concatenate([np.empty(0), *each])
    is_fddb = bool(names) and all(is_fddbs(name, regions[name], sizes[name]) for name in names)
    return Truth(
        label or ("FDDB" if is_fddb else "custom ground truth"),
        names,
        np.array([sizes[name] for name in names], np.int64).reshape(-1, 2),
        faces.image,
        faces.rows,
        official=is_fddb,
        radius=radii,
        ignored=_shapes(names, ignored or {}, "ignored"),
        stated_groups=None if groups is None else [groups[name] for name in names],
        other_images=partial(fddb_images, NameIndex(names[:1], list).fisheye),
    )


def _shapes(names: list[str], given: "Mapping[str, ArrayLike]", what: str) -> Shapes:
    tables = [np.asarray(given.get(name, ()), np.float64) for name in names]
    filled = [rows for rows in tables if rows.size] or [np.empty((0, 4))]
    if {rows.shape[1:] for rows in filled} not in ({(4,)}, {(5,)}):
        raise Fddb360Error(f"{what}= must all be N × 4 boxes, or all N × 5 ellipses")
    counts = np.array([len(rows) if rows.size else 0 for rows in tables], np.int64)
    shapes = Shapes(np.repeat(np.arange(len(names)), counts), np.concatenate(filled))
    if fault := first_bad_shape(shapes.rows):
        raise Fddb360Error(f"{what}[{names[shapes.image[fault[0]]]!r}]: {fault[1]}")
    return shapes


def is_fddbs(name: str, faces: "ArrayLike", size: Sequence[int]) -> bool:
    pin = photo_pins().get(name.removesuffix(".jpg"))
    found = *size, ellipse_digest(np.asarray(faces, np.float64))
    return pin is not None and found == (pin.width, pin.height, pin.ellipses)
