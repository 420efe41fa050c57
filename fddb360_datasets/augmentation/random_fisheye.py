"""Ordinary photos as a fisheye camera would see them."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from fddb360_datasets.augmentation.labels import KeypointFormat, Warp
from fddb360_datasets.augmentation.transform import RandomTransform
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.arrays import checked_size, finite_numbers
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.window import Window

_TRIES = 12  # places drawn for a photo, until one shows its chosen object
_MIDDLES = np.array([[0, 0.5], [0.5, 0], [1, 0.5], [0.5, 1]])  # of a box's sides


@dataclass
class RandomFisheye(RandomTransform):
    """Aim a photo at a random place in a camera's field, and return that part of the frame.

    The photo is taken to be a pinhole view, upright for the camera's mount. Places are drawn evenly
    over the frame's pixels, such that one object, chosen at random, is in the field.

    Give it to `Dataset.with_transform`, or call `apply` on arrays. Seeds and loader workers behave
    as in `Augment`.

    Attributes:
        camera: The lens and its mount.
        seed: Fixes the draws.
        fov: The least and greatest field of view, in degrees, across a photo's longer side.
        roll: Photos lean by up to this many degrees each way.
        size: The result's side, or its width and height, in pixels. None keeps the photo's size.
            The part of the frame is never stretched, and is black where the photo is not.
        keypoint_format: As in `Augment`.

    Example:
        >>> turn = RandomFisheye(Camera.ideal("equidistant", mount="ceiling"), seed=0)
        >>> out = turn.apply(np.zeros((300, 400, 3), np.uint8), [[100, 80, 60, 90]])
        >>> out.image.shape, out.boxes.shape, out.kept.tolist()
        ((300, 400, 3), (1, 4), [0])
    """

    camera: Camera
    seed: int = 0
    _: KW_ONLY
    fov: tuple[float, float] = (50, 80)
    roll: float = 0
    size: int | tuple[int, int] | None = None
    keypoint_format: KeypointFormat = None

    def __post_init__(self) -> None:
        if not isinstance(self.camera, Camera):
            raise Fddb360Error(
                "camera must be a Camera, such as Camera.from_file(path) or "
                f'Camera.ideal("equidistant", fov=180), not {self.camera!r:.80}'
            )
        self._start(self.seed, stream=1)
        least, greatest = finite_numbers(self.fov, "fov (least, greatest)", 2)
        if not 1 <= least <= greatest <= 150:
            raise Fddb360Error(
                f"fov is a photo's (least, greatest) field, from 1 to 150 degrees, not {self.fov!r}"
            )
        if not 0 <= finite_numbers(self.roll, "roll", 1)[0] <= 180:
            raise Fddb360Error(f"roll is from 0 to 180 degrees, not {self.roll!r}")
        size = (self.size, self.size) if np.isscalar(self.size) else self.size
        self._size = None if self.size is None else checked_size(size)

    def for_albumentations(self, p: float = 1.0) -> Any:
        """This transform as a step of `albumentations.Compose`, applied with probability `p`."""
        from fddb360_datasets.augmentation.for_albumentations import Fisheye

        return Fisheye(self, p)

    def for_torchvision(self) -> Any:
        """This transform as a step of `torchvision.transforms.v2.Compose`, on uint8 images.

        Follow it with `SanitizeBoundingBoxes`, which drops the objects that leave the view.
        """
        from fddb360_datasets.augmentation.for_torchvision import Fisheye

        return Fisheye(self)

    def draw(self, pixels: np.ndarray, objects: Objects, has_keypoints: bool = False) -> Warp:
        random, camera, photo_size = self._generator(pixels), self.camera, pixels.shape[1::-1]
        fov, roll = random.uniform(*self.fov), random.uniform(-self.roll, self.roll)
        middle = np.array([[*photo_size, *photo_size]]) / 3  # stands in for an object
        boxes = objects.boxes if len(objects) else middle
        box = boxes[int(random.random() * len(boxes))]
        for direction in self._directions(random):
            window = camera.window(direction, fov, photo_size, roll)
            if camera.sees(window.rays(box[:2] + box[2:] * _MIDDLES)).all():
                break
        size = self._size or window.size
        # The result is the smallest part of the frame, of that shape, that holds the photo.
        low, high = window.extent()
        sides = np.multiply(size, ((high - low) / size).max())
        spare = camera.size - sides  # the part stays in the frame, as far as it fits
        start = np.clip((low + high - sides) / 2, np.minimum(spare, 0), np.maximum(spare, 0))
        return WindowWarp(replace(window, camera=camera.cropped([*start, *sides], size)))

    def _directions(self, random: np.random.Generator) -> list[list[float]]:
        """Directions to try: those of random pixels that the camera sees, and last its axis."""
        camera = self.camera
        matrix = np.array(camera.matrix)
        reach = camera.curve.radii[-1] * np.hypot(matrix[:, 0], matrix[:, 1])
        low, high = (
            np.maximum(matrix[:, 2] - reach, 0),
            np.minimum(matrix[:, 2] + reach, camera.size),
        )
        rays = camera.unproject(low + (high - low) * random.random((_TRIES, 2)))
        return [*rays[~np.isnan(rays[:, 0])].tolist(), [0, 0, 1]]


@dataclass(frozen=True)
class WindowWarp:
    """A `Warp` from a window's picture to its frame."""

    window: Window

    @property
    def size(self) -> tuple[int, int]:
        return self.window.frame_size

    def points(self, points: np.ndarray) -> np.ndarray:
        return self.window.to_frame(points)

    def image(self, pixels: np.ndarray) -> np.ndarray:
        return self.window.paste(pixels)

    def mask(self, mask: np.ndarray) -> np.ndarray:
        return self.window.paste_mask(mask)

    def objects(self, objects: Objects) -> Objects:
        low, sides = objects.boxes[:, :2], objects.boxes[:, 2:]
        if (low < -0.5).any() or (low + sides - 0.5 > self.window.size).any():
            # The frame goes on where the photo ends, so its border would not trim these.
            objects = objects.carried(np.asarray, self.window.size, np.asarray)
        return objects.carried(self.points, self.size, self.mask)
