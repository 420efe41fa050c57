"""Polygons: tracing masks, measuring many polygons at once, and cutting them to an area.

A shape is a list of P × 2 polygons. COCO's and YOLO's polygons have no holes, so a hole is joined
to the edge around it by a bridge of no width. OpenCV and Shapely are imported only when they are
used, since scoring needs neither.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fddb360_datasets.geometry.boxes import bounds_of, box_corners, fitted_rotated, rotated_corners

if TYPE_CHECKING:
    from shapely import Geometry

    from fddb360_datasets.geometry.objects import Objects

Shape = list[np.ndarray]
NO_AREA = 1e-9  # square pixels


class Rings(NamedTuple):
    """The polygons of several shapes, end to end, so that NumPy treats all at once."""

    points: np.ndarray  # M × 2
    ring: np.ndarray  # M, rising: each point's polygon
    owners: np.ndarray  # rising: each polygon's shape
    shape_count: int  # with or without polygons

    @staticmethod
    def of(shapes: Sequence[Sequence[np.ndarray]]) -> "Rings":
        polygons = [polygon for shape in shapes for polygon in shape]
        points = np.concatenate([np.empty((0, 2)), *polygons])
        ring = np.arange(len(polygons)).repeat([len(polygon) for polygon in polygons])
        owners = np.arange(len(shapes)).repeat([len(shape) for shape in shapes])
        return Rings(points, ring, owners, len(shapes))

    @staticmethod
    def one_each(polygons: np.ndarray) -> "Rings":
        """N shapes from N × P × 2 points."""
        owners = np.arange(len(polygons))
        return Rings(polygons.reshape(-1, 2), owners.repeat(polygons.shape[1]), owners, len(owners))

    @property
    def point_owners(self) -> np.ndarray:
        """M: each point's shape."""
        return self.owners.take(self.ring)

    def shapes(self) -> list[Shape]:
        """Each shape's polygons, without those that have no area."""
        shapes: list[Shape] = [[] for _ in range(self.shape_count)]
        ends = self.ring.searchsorted(np.arange(len(self.owners) + 1)).tolist()
        owners = self.owners.tolist()
        for ring in np.flatnonzero(self._ring_areas() > NO_AREA).tolist():
            shapes[owners[ring]].append(self.points[ends[ring] : ends[ring + 1]])
        return shapes

    def areas(self) -> np.ndarray:
        """Each shape's area."""
        return np.bincount(self.owners, self._ring_areas(), self.shape_count)

    def bounds(self) -> np.ndarray:
        """Each shape's left, top, right and bottom; NaN for one with no point."""
        return bounds_of(self.points, self.point_owners, self.shape_count)

    def following(self) -> np.ndarray:
        """M × 2: each point's next one around its polygon."""
        following = np.arange(1, len(self.ring) + 1)
        last = np.append(self.ring[1:], -1)[: len(self.ring)] != self.ring
        following[last] = self.ring.searchsorted(self.ring[last])
        return self.points.take(following, axis=0)

    def _ring_areas(self) -> np.ndarray:
        """By the trapezoid formula; 0 for a polygon with a point that is NaN."""
        (x, y), (next_x, next_y) = self.points.T, self.following().T
        strips = np.bincount(self.ring, (next_x - x) * (next_y + y), len(self.owners))
        return np.fmax(abs(strips) / 2, 0)


def polygon_area(polygon: np.ndarray) -> float:
    return float(Rings.one_each(polygon[None]).areas()[0])


def mask_polygons(mask: np.ndarray) -> Shape:
    """The polygons along the edges of the marked pixels of an H × W or H × W × C mask."""
    import cv2

    marked = mask if mask.ndim == 2 else np.count_nonzero(mask, axis=2)
    rows = np.flatnonzero(marked.any(axis=1))
    if not len(rows):
        return []
    marked = marked[rows[0] : rows[-1] + 1]
    columns = np.flatnonzero(marked.any(axis=0))
    marked = (marked[:, columns[0] : columns[-1] + 1] != 0).view(np.uint8)
    # Contours run through pixel centres. At twice the size, each is next to one pixel corner.
    doubled = cv2.resize(marked, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    parts: dict[int, Shape] = {}  # each part's outer edge, and then its holes
    for place, (contour, parent) in enumerate(zip(contours, tree[0, :, 3].tolist(), strict=True)):
        corners = (contour[:, 0] + 1) // 2 + np.array([columns[0], rows[0]], float)
        corners = corners[(corners != np.roll(corners, 1, axis=0)).any(axis=1)]
        if parent < 0:
            parts.setdefault(place, []).insert(0, corners)
        else:
            parts.setdefault(parent, []).append(corners)
    return [bridged(*part) for part in parts.values()]


def bridged(whole: np.ndarray, *parts: np.ndarray) -> np.ndarray:
    """One polygon that leaves `whole` for each part, goes around it and comes back the same way.

    A part that runs the other way round is a hole, as in OpenCV's and Shapely's results.
    """
    for part in parts:
        start = _nearest(part, whole[_nearest(whole, part[0])])
        at = _nearest(whole, part[start])
        whole = np.concatenate([whole[: at + 1], part[start:], part[: start + 1], whole[at:]])
    return whole


def _nearest(points: np.ndarray, point: np.ndarray) -> np.intp:
    return abs(points - point).sum(axis=1).argmin()


def cut_to(areas: np.ndarray, shapes: Sequence[Shape]) -> tuple[list[Shape], np.ndarray]:
    """The part of each shape that lies in its own Shapely area, and that part's share of it."""
    import shapely

    shapely.prepare(areas)
    bounds = shapely.box(*Rings.of(shapes).bounds().T)  # they settle most shapes
    whole = shapely.covers(areas, bounds)
    parts = [shape if kept else [] for shape, kept in zip(shapes, whole, strict=True)]
    shares = whole.astype(float)
    for row in np.flatnonzero(~whole & shapely.intersects(areas, bounds)).tolist():
        geometry = _geometry(shapes[row])
        if areas[row].covers(geometry):
            parts[row], shares[row] = shapes[row], 1
        elif (part := geometry & areas[row]).area:
            parts[row], shares[row] = _shape(part), part.area / geometry.area
    return parts, shares


def cut_to_image(rings: Rings, size: tuple[int, int]) -> tuple[list[Shape], np.ndarray]:
    """As `cut_to`, with an image of this width and height as every shape's area."""
    shapes = rings.shapes()
    shares = np.array([float(bool(shape)) for shape in shapes])
    crossing = np.flatnonzero(pass_border(rings.bounds(), size)).tolist()
    if crossing:
        import shapely

        areas = np.full(len(crossing), shapely.box(0, 0, *size))
        parts, shares[crossing] = cut_to(areas, [shapes[row] for row in crossing])
        for row, part in zip(crossing, parts, strict=True):
            shapes[row] = part
    return shapes, shares


def pass_border(bounds: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Which of N × 4 bounds lie partly outside an image."""
    return np.hstack([bounds[:, :2] < 0, bounds[:, 2:] > size]).max(axis=1)


def bounds_in_image(outlines: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The bounds of what lies in an image of each of N × P × 2 closed lines; NaN for nothing."""
    import shapely

    lines = shapely.linestrings(np.concatenate([outlines, outlines[:, :1]], axis=1))
    return shapely.bounds(shapely.clip_by_rect(lines, 0, 0, *size))


def _geometry(shape: Shape) -> "Geometry":
    """The shape as a valid geometry. Drawn polygons may cross themselves and each other."""
    import shapely

    pieces = [shapely.polygons(polygon) for polygon in shape]
    geometry = pieces[0] if len(pieces) == 1 else shapely.multipolygons(pieces)
    if geometry.is_valid:
        return geometry
    return shapely.make_valid(geometry, method="structure", keep_collapsed=False)


def _shape(geometry: "Geometry") -> Shape:
    import shapely

    if not isinstance(geometry, shapely.Polygon):  # several polygons, perhaps with lines
        return [each for part in geometry.geoms if part.area for each in _shape(part)]
    if not shapely.get_num_interior_rings(geometry):
        return [shapely.get_coordinates(geometry)[:-1]]
    return [bridged(*(shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(geometry)))]


def has_points(points: np.ndarray | None, count: int) -> np.ndarray:
    """Which of `count` objects have a row of N × P × 2 points. Those with none have NaN."""
    return np.zeros(count, bool) if points is None else ~np.isnan(points[:, 0, 0])


def has_rotated_box(objects: "Objects") -> np.ndarray:
    """N flags. Only a polygon of four points is a rotated box; FDDB-360's have eight."""
    corners = objects.polygons
    is_rotated = corners is not None and corners.shape[1] == 4
    return has_points(corners if is_rotated else None, len(objects))


def corners_of(objects: "Objects") -> np.ndarray:
    """N × 4 × 2: the corners of each object's rotated box, or else of its upright one."""
    corners, rotated = box_corners(objects.boxes), has_rotated_box(objects)
    if objects.polygons is not None and rotated.any():
        corners[rotated] = objects.polygons[rotated]
    return corners


def mask_shapes(objects: "Objects") -> list[Shape]:
    """Each object's segments, or else the polygons of its mask; none if it has neither."""
    shapes: list[Shape] = [[]] * len(objects)
    if objects.segments is not None and any(objects.segments):
        shapes = Rings.of(objects.segments).shapes()
    for row, mask in enumerate(() if objects.masks is None else objects.masks):
        if mask is not None and not shapes[row]:
            shapes[row] = mask_polygons(np.asarray(mask))
    return shapes


def polygons_of(objects: "Objects") -> list[Shape]:
    """For an export: each object's segments, or else its outline, or else its box's corners.

    So every object has a polygon, and every polygon has three points or more.
    """
    fallbacks = list(corners_of(objects))
    if objects.outlines is not None:
        for row in np.flatnonzero(has_points(objects.outlines, len(objects))):
            fallbacks[row] = objects.outlines[row]
    segments = [[]] * len(objects) if objects.segments is None else objects.segments
    return [
        [polygon for polygon in parts if len(polygon) > 2] or [fallback]
        for parts, fallback in zip(segments, fallbacks, strict=True)
    ]


def rotated_boxes(objects: "Objects") -> np.ndarray:
    """N × 4 × 2 corners: each object's own rotated box, or the smallest around its polygons."""
    corners = corners_of(objects)
    lacking = np.flatnonzero(~has_rotated_box(objects))
    if len(lacking) and (objects.segments is not None or objects.outlines is not None):
        import cv2

        shapes = polygons_of(objects[lacking])
        smallest = [cv2.minAreaRect(np.concatenate(shape, dtype=np.float32)) for shape in shapes]
        degrees = (np.array([angle for _, _, angle in smallest]) + 45) % 90 - 45
        rings = Rings.of(shapes)
        fitted = fitted_rotated(rings.points, rings.point_owners, np.radians(degrees))
        corners[lacking] = rotated_corners(fitted)
    return corners
