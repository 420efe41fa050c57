"""The detections of many images, as one table."""

import re
from array import array
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, counted

# The keys or columns that may hold a detection's class, as `title_key` spells them. Names go first.
CLASS_TITLES = (
    *("classname", "categoryname", "labelname", "classlabel", "label", "category", "class"),
    *("labels", "categories", "classes", "cls", "classid", "categoryid", "labelid"),
)


class Frames(NamedTuple):
    """A photo that a run covered, or a stretch of a video's frames.

    Attributes:
        name: The photo's or the video's.
        upright_size: The width and height as a viewer shows it. Boxes are in those pixels.
        numbers: Those of the video's first and last frames; None for a photo.
    """

    name: str
    upright_size: tuple[int, int]
    numbers: tuple[int, int] | None = None

    def names(self) -> list[str]:
        """Each frame's name in results."""
        if self.numbers is None:
            return [self.name]
        first, last = self.numbers
        return [frame_name(self.name, number) for number in range(first, last + 1)]

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value is not None}


def frame_name(name: str, number: int | None) -> str:
    return name if number is None else f"{name}_{number:06d}"


def add_frame(covered: list[Frames], name: str, size: tuple[int, int], number: int | None) -> None:
    """Append a photo or a video's frame. The next frame of a stretch only lengthens it."""
    if number is None:
        covered.append(Frames(name, size))
        return
    first = number
    if covered and covered[-1][:2] == (name, size):
        earlier = covered[-1].numbers
        if earlier and earlier[1] == number - 1:
            first = earlier[0]
            covered.pop()
    covered.append(Frames(name, size, (first, number)))


def checked_frames(stored: Any) -> tuple[Frames, ...]:
    """The reverse of `Frames.to_dict`, for a list."""
    covered, total = [], 0
    for entry in stored if isinstance(stored, list) else [None]:
        match entry:
            case {"name": str(name), "upright_size": [int(width), int(height)], **rest} if not rest:
                covered.append(Frames(name, (width, height)))
            case {
                "name": str(name),
                "upright_size": [int(width), int(height)],
                "numbers": [int(first), int(last)],
            } if first <= last:
                covered.append(Frames(name, (width, height), (first, last)))
                total += last - first
            case _:
                raise Fddb360Error(
                    f"frames must list a name, an upright_size and perhaps numbers: {entry!r:.80}"
                )
    if len(covered) + total > limits.DETECTIONS:
        raise Fddb360Error(f"it covers more frames than the limit of {limits.DETECTIONS:,}")
    return tuple(covered)


@dataclass(frozen=True, eq=False, repr=False)
class Run(Mapping[str, np.ndarray]):
    """A detector's N detections in M images. It maps each image's name to its detections.

    Attributes:
        names: The M images' names. A number is a COCO `image_id`.
        image: Each detection's image, as a place in `names`.
        shapes: N × 4 boxes, N × 5 ellipses, or the N × 8 corners of rotated boxes.
        scores: N scores.
        classes: Each detection's class, as a place in `class_names`; None if they have none.
        class_names: The classes as the detector gave them: names or numbers.
        description: From `detect`, a `Description` of how it was made.

    Example:
        >>> run = detect(load_detector("cascade"))  # doctest: +SKIP
        >>> write_submission("cascade.txt", run, run.description)  # doctest: +SKIP
    """

    names: Sequence[Any]
    image: np.ndarray
    shapes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray | None = None
    class_names: Sequence[Hashable] = ()
    description: Any = None
    # Beside upright `shapes`: N × 5 rotated boxes, or N × 8 corners from 0 to 1.
    rotated: np.ndarray | None = None
    incomplete: str | None = None  # why the run stopped early, if it says that it did

    # Where it was read from, for messages. A place is such as "detections.txt:12".
    source: str = "detections"
    place_of_name: Callable[[int], str] = str
    place_of_row: Callable[[int], str] = str

    # What the numbers mean: by the source's format, and by the caller or a description.
    usual_format: str = "xywh"
    stated_format: str | None = None
    resized_to: int | str | None = None
    # None: the classes may be names. "places from 1" is how Ultralytics' `val` writes them.
    class_numbers: Literal["ids", "places", "places from 1", "ids or places"] | None = None
    image_numbers: Literal["names", "ids or names"] = "names"
    scores_are_marks: bool = False  # all are the bare `1` that ends an annotation's row
    names_once: bool = True  # False where every row names its own image
    lists_empty_images: bool = True  # False where tools leave out an image with no detection

    @property
    def box_format(self) -> str:
        """How `shapes` are written."""
        return self.stated_format or self.usual_format

    @cached_property
    def detections(self) -> dict[str, np.ndarray]:
        """Each image's name -> N × 5, as x, y, width and height in pixels, and the score."""
        rows = np.column_stack([self.shapes, self.scores])[np.argsort(self.image, kind="stable")]
        ends = np.bincount(self.image, minlength=len(self.names)).cumsum()
        return dict(zip(self.names, np.split(rows, ends[:-1]), strict=False))

    def take(self, rows: np.ndarray) -> "Run":
        """The same images, with the detections at these places or where these flags are set."""
        names = "image", "shapes", "scores", "classes", "rotated"
        columns = {name: getattr(self, name) for name in names}
        return replace(self, **{name: c[rows] for name, c in columns.items() if c is not None})

    def __getitem__(self, name: str) -> np.ndarray:
        return self.detections[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.detections)

    def __len__(self) -> int:
        return len(self.detections)

    def __repr__(self) -> str:
        split = f" of {self.description.split}" if getattr(self.description, "split", None) else ""
        images = counted(len(self.names), "image")
        return f"{counted(len(self.scores), 'detection')} in {images}{split}"


class RunBuilder:
    """Gathers a `Run` from a source in which every detection names its own image.

    A detection's numbers are its box, its score, and perhaps the five of a rotated box. Its
    position is any whole number that `place` can describe.
    """

    def __init__(self, source: str, place: Callable[[int], str]) -> None:
        self._source, self.place = source, place
        self._image_of: dict[str | int, int] = {}
        self._class_of: dict[Hashable, int] = {}
        self._name_positions, self._row_positions = array("q"), array("q")
        self._images, self._classes, self._numbers = array("q"), array("i"), array("d")
        self._width = 0
        self.incomplete: str | None = None

    def add_image(self, position: int, name: str | int) -> int:
        """Name an image, which need not have a detection. Return its place."""
        image = self._image_of.get(name)
        if image is None:
            image = self._image_of[name] = len(self._image_of)
            self._name_positions.append(position)
            if image >= limits.PHOTOS:
                raise Fddb360Error(
                    f"{self._source}: more images than the limit of {limits.PHOTOS:,}"
                )
        return image

    def add(self, position: int, name: str | int, numbers: list[float], label: Hashable) -> None:
        """Add one detection."""
        if len(numbers) != self._width or len(self._images) >= limits.DETECTIONS:
            self._check(position, len(numbers), 1)
        self._numbers.fromlist(numbers)
        image = self._image_of.get(name)
        self._images.append(self.add_image(position, name) if image is None else image)
        self._classes.append(self._class_of.setdefault(label, len(self._class_of)))
        self._row_positions.append(position)

    def extend(
        self, positions: np.ndarray, names: np.ndarray, numbers: np.ndarray, labels: np.ndarray
    ) -> None:
        """Add many detections, from a column of each of the arguments of `add`."""
        self._check(int(positions[0]), numbers.shape[1], len(numbers))
        starts, lengths = _stretches(names)
        images = list(map(self.add_image, positions[starts].tolist(), names[starts].tolist()))
        self._images.frombytes(np.array(images, np.int64).repeat(lengths).tobytes())
        starts, lengths = _stretches(labels)
        known = self._class_of
        classes = [known.setdefault(label, len(known)) for label in labels[starts].tolist()]
        self._classes.frombytes(np.array(classes, np.intc).repeat(lengths).tobytes())
        self._numbers.frombytes(numbers.astype(np.float64).tobytes())
        self._row_positions.frombytes(positions.astype(np.int64).tobytes())

    def run(self, **meanings: Any) -> Run:
        numbers = np.frombuffer(self._numbers).reshape(-1, self._width or 5)
        has_classes = any(label is not None for label in self._class_of)
        return Run(
            list(self._image_of),
            np.frombuffer(self._images, np.int64),
            numbers[:, :4],
            numbers[:, 4],
            np.frombuffer(self._classes, np.intc) if has_classes else None,
            list(self._class_of) if has_classes else (),
            rotated=numbers[:, 5:] if self._width > 5 else None,
            incomplete=self.incomplete,
            source=self._source,
            place_of_name=lambda name: self.place(self._name_positions[name]),
            place_of_row=lambda row: self.place(self._row_positions[row]),
            names_once=False,
            lists_empty_images=False,
            **meanings,
        )

    def _check(self, position: int, width: int, added: int) -> None:
        check_count(self._source, len(self._images) + added)
        if self._width not in (0, width):
            raise Fddb360Error(
                f"{self.place(position)}: some detections have a rotated box, and some none"
            )
        self._width = width


def _stretches(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and the length of each stretch of equal values."""
    starts = np.flatnonzero(np.append(True, column[1:] != column[:-1]))
    return starts, np.diff(starts, append=len(column))


def class_columns(labels: np.ndarray | None) -> tuple[np.ndarray | None, list[Hashable]]:
    """Turn each detection's class into a run's `classes` and `class_names`."""
    if labels is None:
        return None, []
    if labels.dtype.kind in "iuf":
        names, places = np.unique(labels, return_inverse=True)
        return places, names.tolist()
    known: dict[Hashable, int] = {}
    places = np.array([known.setdefault(label, len(known)) for label in labels.tolist()], int)
    return places, list(known)


def image_key(key: Any) -> str | int:
    """A name or an id as plain Python, from bytes, a path, a NumPy scalar or a tensor."""
    if hasattr(key, "item") and np.prod(tuple(key.shape)) == 1:
        key = key.item()
    if isinstance(key, bytes):  # as TFDS yields names
        return key.decode(errors="replace")
    if isinstance(key, Integral) or (isinstance(key, float) and key.is_integer()):
        return int(key)
    return str(key)


def title_key(title: str) -> str:
    """What all spellings of a column's title share: lower case, with no spaces, `-` or `_`."""
    return re.sub(r'[\s_"#-]', "", title.lower())


def written_name(name: str) -> str:
    """Spell a name so that no reader takes it for an id, a formula or a comment."""
    return f"./{name}" if re.match(r"\s*[-+=@#]|(0|[1-9]\d*)$", name) else name


def check_count(source: str, detections: int) -> None:
    if detections > limits.DETECTIONS:
        raise Fddb360Error(
            f"{source}: more detections than the limit of {limits.DETECTIONS:,}",
            "Keep only each image's best few hundred.",
        )
