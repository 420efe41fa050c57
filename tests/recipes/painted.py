"""Photos whose objects each have their own colour, so that pixels can check labels."""

from itertools import chain
from types import SimpleNamespace

import cv2
import numpy as np

from fddb360_datasets.geometry.objects import Objects, Sample

BACKGROUND = 40
COMB = np.array([(0, 0), (5, 0), (5, 1), (1, 1), (1, 4), (3, 4), (3, 5), (0, 5)]) / 5
KINDS = 4  # by class: a concave polygon, a mask with a hole, a bare box, an outline


def filled(polygons, size):
    """Which pixels' centres the polygons hold, by the even-odd rule."""
    crossings = np.zeros((size[1], size[0] + 1), np.uint8)
    rows = np.arange(size[1])[:, None] + 0.5001
    for polygon in polygons:
        (x0, y0), (x1, y1) = polygon.T, np.roll(polygon, 1, axis=0).T
        row, edge = np.nonzero((y0 < rows) != (y1 < rows))
        x = x0[edge] + (rows[row, 0] - y0[edge]) / (y1 - y0)[edge] * (x1 - x0)[edge]
        np.add.at(crossings, (row, np.ceil(x - 0.5).clip(0, size[0]).astype(int)), 1)
    return np.bitwise_xor.accumulate(crossings & 1, axis=1)[:, :-1] > 0


def colour(photo, index):
    return 255, 20 + 9 * photo, 30 + 60 * index


def pixels_of(image, photo, index):
    """An object's pixels in a frame, without those that are blended with a neighbour's."""
    wanted = np.array(colour(photo, index))
    return cv2.inRange(image, wanted - 2, wanted + 2) > 0


def painted(number, size=(240, 180), split="train"):
    """A sample with one object of each kind, in the four quarters of its photo."""
    random, half = np.random.default_rng(number), np.divide(size, 2)
    sides = (half * random.uniform(0.5, 0.95, (KINDS, 2))).round().clip(1)
    lows = (half * [(0, 0), (1, 0), (0, 1), (1, 1)] + (half - sides) * random.random((4, 2))) // 1
    turn = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    circle = (1 + np.column_stack([np.cos(turn), np.sin(turn)])) / 2
    ovals = lows[:, None] + sides[:, None] * circle
    comb = lows[0] + sides[0] * COMB
    ring = filled([ovals[1], lows[1] + sides[1] * (0.3 + 0.4 * circle)], size)
    masks = [filled([comb], size), ring, filled([ovals[2]], size), filled([ovals[3]], size)]
    image = np.full((size[1], size[0], 3), BACKGROUND, np.uint8)
    for index, mask in enumerate(masks):
        image[mask] = colour(number, index)
    inside = np.array([(0.1, 0.5), (0.5, 0.1), (0.1, 0.45)])  # of each kind of shape
    keypoints = np.dstack([lows[:, None] + sides[:, None] * inside, np.tile([2, 1, 0], (4, 1))])
    objects = Objects(
        np.hstack([lows, sides]),
        classes=np.arange(KINDS) + 5,
        segments=[[comb], [], [], [ovals[3]]],
        masks=[None, ring, None, None],
        keypoints=keypoints,
        attributes={"crowd": np.zeros(KINDS, bool), "area": sides.prod(axis=1)},
    )
    source = SimpleNamespace(pixels=lambda: image)
    return Sample(f"photo_{number}", split, source, objects, size, number)


def grown(mask, pixels):
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2)) > 0


def box_of(mask):
    return np.array(cv2.boundingRect(mask.view(np.uint8)))


def check_labels(frame):
    """Every object's pixels lie in its label, and no label holds another's or much background."""
    objects, size = frame.objects, frame.image.shape[1::-1]
    for place, sample in enumerate(frame.samples):
        for index in range(KINDS):
            pixels = pixels_of(frame.image, sample.id, index)
            rows = np.flatnonzero((objects.attributes["photo"] == place) & (objects.index == index))
            boxes, labelled = objects.boxes[rows], np.zeros_like(pixels)
            for row, box in zip(rows, boxes, strict=True):
                assert objects.classes[row] == index + 5
                assert bool(objects.segments[row]) == (index != 2)
                corners = box[:2] + box[2:] * np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
                shape = filled(objects.segments[row] or [corners], size)
                labelled |= shape
                assert not (pixels & shape & ~grown(filled([objects.polygons[row]], size), 1)).any()
                if objects.segments[row]:
                    points = np.concatenate(objects.segments[row])
                    assert [*points.min(axis=0), *np.ptp(points, axis=0)] == box.tolist()
                    assert not (~grown(~shape, 2) & ~grown(pixels, 1)).any()
            assert not (pixels & ~grown(labelled, 1)).any()
    assert (objects.ignored == (objects.visible <= 0.5)).all()
    assert ((objects.visible > 0) & (objects.visible <= 1)).all()
    assert (objects.boxes[:, :2] >= 0).all() and (objects.boxes[:, 2:] > 0).all()
    assert (objects.boxes[:, :2] + objects.boxes[:, 2:] <= size).all()
    numbers = [objects.boxes, objects.polygons, objects.visible, objects.attributes["radius"]]
    for array in (*numbers, objects.keypoints, *chain(*objects.segments)):
        assert (array.astype(np.float32) == array).all()
