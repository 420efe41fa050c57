"""How boxes, polygons and keypoints go through a point map."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

_Move = Callable[[np.ndarray], np.ndarray]
_SIDES = np.array([[-1.0, 0], [0, -1], [1, 0], [0, 1]])  # outwards: left, top, right, bottom
_AROUND = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_IN_UNIT_BOX = (1 + np.stack([np.cos(_AROUND), np.sin(_AROUND)], axis=1)) / 2
_BEND = 0.1  # pixels by which a moved edge may stray from the curve that it stands for
_RIM_STEP = 3  # pixels between the points of an edge that leaves the lens's field
_TINY = 1e-9


class Rings(NamedTuple):
    """The closed polygons of some objects, end to end, so that NumPy treats all at once."""

    points: np.ndarray  # M × 2
    ring: np.ndarray  # M, rising: each point's polygon
    owners: np.ndarray  # rising: each polygon's object
    objects: int  # how many, with or without polygons

    @staticmethod
    def one_each(outlines: np.ndarray) -> "Rings":
        owners = np.arange(len(outlines))
        return Rings(outlines.reshape(-1, 2), owners.repeat(outlines.shape[1]), owners, len(owners))

    @staticmethod
    def of(shapes: Sequence[Sequence[np.ndarray]]) -> "Rings":
        polygons = [polygon for shape in shapes for polygon in shape]
        ring = np.arange(len(polygons)).repeat([*map(len, polygons)])
        owners = np.arange(len(shapes)).repeat([*map(len, shapes)])
        return Rings(np.concatenate(polygons, dtype=np.float64), ring, owners, len(shapes))

    def polygons(self) -> list[list[np.ndarray]]:
        """Each object's polygons, but for those with no area."""
        shapes: list[list[np.ndarray]] = [[] for _ in range(self.objects)]
        ends = self.ring.searchsorted(np.arange(len(self.owners) + 1)).tolist()
        for ring in np.flatnonzero(self._ring_areas() > _TINY).tolist():
            shapes[self.owners[ring]].append(self.points[ends[ring] : ends[ring + 1]])
        return shapes

    def areas(self) -> np.ndarray:
        return np.bincount(self.owners, self._ring_areas(), self.objects)

    def reach(self) -> np.ndarray:
        """How far each object reaches towards each of the four sides; NaN if it has no point."""
        ends = self.owners[self.ring].searchsorted(np.arange(self.objects + 1))
        outwards = np.full((4, len(self.points) + 1), np.nan)
        outwards[2:, :-1] = self.points.T
        outwards[:2] = -outwards[2:]
        reach = np.fmax.reduceat(outwards, ends[:-1], axis=1).T
        reach[ends[:-1] == ends[1:]] = np.nan
        return reach

    def subdivided(self, move: _Move) -> "Rings":
        """With points added along the edges that `move` bends or loses, and along no others."""
        steps = self._following() - self.points
        thirds = self.points + np.array([0, 1 / 3, 2 / 3, 1])[:, None, None] * steps
        start, *between, end = move(thirds.reshape(-1, 2)).reshape(4, -1, 2)
        (x, y), (chord_x, chord_y) = (between - start).transpose(2, 0, 1), (end - start).T
        bend = abs(x * chord_y - y * chord_x).max(axis=0) / (np.hypot(chord_x, chord_y) + _TINY)
        parts = np.where(np.isnan(bend), np.hypot(*steps.T) / _RIM_STEP, np.sqrt(bend / _BEND))
        parts = np.ceil(parts).clip(1, 256).astype(int)
        edge = np.arange(len(parts)).repeat(parts)
        along = (np.arange(len(edge)) - (parts.cumsum() - parts)[edge]) / parts[edge]
        points = self.points[edge] + along[:, None] * steps[edge]
        return self._replace(points=points, ring=self.ring[edge])

    def moved(self, move: _Move) -> tuple["Rings", np.ndarray | float]:
        """The part that `move` maps, moved, and its share of each object.

        A lost point slides towards the middle of its polygon's other points until it is mapped, so
        the polygon follows the edge of the lens's field. A polygon that is all lost stays NaN.
        """
        moved = move(self.points)
        lost = np.isnan(moved[:, 0])
        if not lost.any():
            return self._replace(points=moved), 1.0
        ring, rings = self.ring[~lost], len(self.owners)
        mapped = np.bincount(ring, minlength=rings)
        sums = np.stack([np.bincount(ring, x, rings) for x in self.points[~lost].T], axis=1)
        sliding = np.flatnonzero(lost & (mapped > 0)[self.ring])
        inner = sums[self.ring[sliding]] / mapped[self.ring[sliding], None]
        step = self.points[sliding] - inner
        for _ in range(3 if len(sliding) else 0):  # to 1 / 512 of the way
            step /= 8
            tried = move((inner + np.arange(1, 8)[:, None, None] * step).reshape(-1, 2))
            inner += step * (~np.isnan(tried[:, 0])).reshape(7, -1).sum(axis=0)[:, None]
        kept = np.where(lost[:, None], 0, self.points)
        kept[sliding], moved[sliding] = inner, move(inner)
        share = _ratio(self._replace(points=kept).areas(), self.areas())
        return self._replace(points=moved), share

    def clipped(self, size: tuple[int, int]) -> "Rings":
        """The parts inside an image, by Sutherland and Hodgman's method."""
        mapped = ~np.isnan(self.points[:, 0])
        rings = self._replace(points=self.points[mapped], ring=self.ring[mapped])
        for axis, sign, limit in ((0, 1, 0), (1, 1, 0), (0, -1, size[0]), (1, -1, size[1])):
            depth = sign * (rings.points[:, axis] - limit)
            if (inside := depth >= 0).all():
                continue
            following = rings._following()
            next_depth = sign * (following[:, axis] - limit)
            crosses = depth * next_depth < 0
            along = depth / np.where(crosses, depth - next_depth, 1)
            crossings = rings.points + along[:, None] * (following - rings.points)
            crossings[:, axis] = limit
            kept = np.flatnonzero(np.stack([inside, crosses], axis=1))
            points = np.concatenate([rings.points, crossings], axis=1).reshape(-1, 2).take(kept, 0)
            rings = rings._replace(points=points, ring=rings.ring[kept // 2])
        return rings

    def _following(self) -> np.ndarray:
        """Each point's next one around its polygon."""
        following = np.arange(1, len(self.ring) + 1)
        last = np.append(self.ring[1:], -1)[: len(self.ring)] != self.ring
        following[last] = self.ring.searchsorted(self.ring[last])
        return self.points.take(following, axis=0)

    def _ring_areas(self) -> np.ndarray:
        (x, y), (next_x, next_y) = self.points.T, self._following().T
        strips = np.bincount(self.ring, (next_x - x) * (next_y + y), len(self.owners))
        return np.fmax(abs(strips) / 2, 0)


def ellipses_in(boxes: np.ndarray) -> np.ndarray:
    """The outline, N × 32 × 2, of the ellipse that fills each xywh box."""
    return boxes[:, None, :2] + boxes[:, None, 2:] * _IN_UNIT_BOX


def mask_polygons(mask: np.ndarray) -> list[np.ndarray]:
    """Polygons through the centres of a mask's outermost pixels."""
    import cv2  # scoring never pays for this import

    marked = (mask != 0).reshape(*mask.shape[:2], -1)
    marked = marked[..., 0] if marked.shape[2] == 1 else marked.any(axis=2)
    contours, _ = cv2.findContours(
        marked.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    return [contour[:, 0] + 0.5 for contour in contours]


def polygon_area(polygon: np.ndarray) -> float:
    x, y = (polygon - polygon[:1]).T
    return abs(float(x[:-1] @ y[1:] - x[1:] @ y[:-1])) / 2


def moved_outlines(
    boxes: np.ndarray, outlines: np.ndarray, move: _Move, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The moved boxes, the share of each that shows, and the N × P × 2 outlines, all trimmed."""
    points, mapped = _moved_sets(outlines, move)
    margins, reach = _moved_margins(boxes, _reach(outlines), move), _reach(points)
    boxes, share = _trimmed(reach + margins, size)
    # The cut may also shorten a slanted object the other way. One that is mostly outside keeps
    # its whole trimmed box, as a region to ignore.
    cut = (reach > (0.5, 0.5, size[0] + 0.5, size[1] + 0.5)).any(axis=1) & (share > 0.5)
    if cut.any():
        shown = Rings.one_each(points[cut]).clipped(size).reach()
        boxes[cut] = _trimmed(np.where(np.isnan(shown), reach[cut], shown) + margins[cut], size)[0]
    return boxes, share * mapped, _pressed(points, size)


def moved_shapes(
    boxes: np.ndarray, shapes: Sequence[Sequence[np.ndarray]], move: _Move, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, list[list[np.ndarray]]]:
    """As `moved_outlines`, for objects of one polygon or more. Shares are those of their areas."""
    rings = Rings.of(shapes).subdivided(move)
    moved, mapped = rings.moved(move)
    shown = moved.clipped(size)
    boxes, _ = _trimmed(shown.reach() + _moved_margins(boxes, rings.reach(), move), size)
    share = _ratio(shown.areas(), moved.areas()) * mapped * (boxes[:, 2:] > 0).all(axis=1)
    return boxes, share, shown.polygons()


def moved_points(points: np.ndarray, move: _Move, size: tuple[int, int]) -> np.ndarray:
    """Move N × P × 2 points of polygons, and press them into the image."""
    return _pressed(_moved_sets(points, move)[0], size)


def moved_keypoints(keypoints: np.ndarray, move: _Move, size: tuple[int, int]) -> np.ndarray:
    """Move points (..., 2), or (..., 3) with COCO's flags.

    A point with a flag becomes 0, 0, 0 if it is not labelled or leaves the image. One with no flag
    keeps its true place, which may be outside, or is NaN if it has none. −1, −1 marks a missing
    one, and stays.
    """
    points = move(keypoints[..., :2].reshape(-1, 2)).reshape(*keypoints.shape[:-1], 2)
    if keypoints.shape[-1] == 2:
        return np.where((keypoints == -1).all(axis=-1, keepdims=True), keypoints, points)
    flags = keypoints[..., 2:]
    shown = (flags > 0) & ((points >= 0) & (points <= size)).all(axis=-1, keepdims=True)
    return np.where(shown, np.concatenate([points, flags], axis=-1), 0)


def _moved_sets(points: np.ndarray, move: _Move) -> tuple[np.ndarray, np.ndarray | float]:
    """`Rings.moved`, for N × P × 2 points."""
    moved, mapped = Rings.one_each(points).moved(move)
    return moved.points.reshape(points.shape), mapped


def _reach(points: np.ndarray) -> np.ndarray:
    """`Rings.reach`, for N × P × 2 points."""
    return np.fmax.reduce(_SIDES @ points.transpose(0, 2, 1), axis=2)


def _moved_margins(boxes: np.ndarray, reach: np.ndarray, move: _Move) -> np.ndarray:
    """The gap to leave on each side of a moved object, since a box is often wider than its object.

    It is the gaps of the old sides that now face that way, weighted by how squarely.
    """
    low, sides = boxes[:, :2], boxes[:, 2:]
    margins = np.concatenate([-low, low + sides], axis=1) - reach
    if not (abs(margins) > _TINY).any():
        return np.zeros_like(margins)
    around = move(((low + sides / 2)[:, None] + _SIDES).reshape(-1, 2)).reshape(-1, 4, 2)
    outwards = (around - around[:, [2, 3, 0, 1]]) / 2  # where a step towards each old side leads
    stretch = np.fmax(np.hypot(outwards[..., :1], outwards[..., 1:]), _TINY)
    return (margins[:, None] @ (np.fmax(outwards @ _SIDES.T, 0) ** 2 / stretch))[:, 0]


def _trimmed(reach: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The xywh boxes that reach so far, within the image, and the share of each that is left."""
    corners = reach.reshape(-1, 2, 2) * ((-1,), (1,))
    whole, corners = corners[:, 1] - corners[:, 0], _pressed(corners, size)
    corners[:, 1] = sides = np.maximum(corners[:, 1] - corners[:, 0], 0)
    share = sides[:, 0] * sides[:, 1] / np.fmax(whole[:, 0] * whole[:, 1], _TINY)
    return corners.reshape(-1, 4), share


def _pressed(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The nearest points of the image; 0 for NaN."""
    return np.minimum(np.fmax(points, 0), size)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """At most 1, and 1 for a shape with no area."""
    return np.minimum((part + _TINY) / (whole + _TINY), 1)
