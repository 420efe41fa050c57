"""Masks as polygons, and polygons cut to an area.

A shape is a list of P × 2 polygons. COCO's and YOLO's polygons have no holes, so a hole is joined
to the edge around it by a bridge of no width.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from fddb360_datasets.geometry.polygons import bridged

Shape = list[np.ndarray]


def of_mask(mask: np.ndarray) -> Shape:
    """The polygons along the edges of an H × W mask's pixels."""
    columns, rows = (np.flatnonzero(mask.any(axis=axis)) for axis in (0, 1))
    if not len(rows):
        return []
    left, top = columns[0], rows[0]
    marked = (mask[top : rows[-1] + 1, left : columns[-1] + 1] != 0).view(np.uint8)
    # Contours run through pixel centres. At twice the size, each is next to one pixel corner.
    doubled = cv2.resize(marked, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings: dict[int, Shape] = {}
    for place, (contour, parent) in enumerate(zip(contours, tree[0, :, 3].tolist(), strict=True)):
        corners = (contour[:, 0] + 1) // 2 + np.array([left, top], float)
        corners = corners[(corners != np.roll(corners, 1, axis=0)).any(axis=1)]
        if parent < 0:
            rings.setdefault(place, []).insert(0, corners)
        else:
            rings.setdefault(parent, []).append(corners)
    return [bridged(*each) for each in rings.values()]


def cut_to(
    areas: np.ndarray, shapes: Sequence[Shape], bounds: np.ndarray
) -> tuple[list[Shape], np.ndarray]:
    """The part of each shape that lies in its area, and that part's share of the shape.

    `areas` and `bounds` hold a Shapely geometry for each shape. The box in `bounds` lies around the
    shape, and settles most cases alone.
    """
    shapely.prepare(areas)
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


def _geometry(shape: Shape) -> shapely.Geometry:
    """Drawn polygons may cross themselves and each other, which Shapely's operations refuse."""
    pieces = [shapely.polygons(polygon) for polygon in shape]
    geometry = pieces[0] if len(pieces) == 1 else shapely.multipolygons(pieces)
    if geometry.is_valid:
        return geometry
    return shapely.make_valid(geometry, method="structure", keep_collapsed=False)


def _shape(geometry: shapely.Geometry) -> Shape:
    if not isinstance(geometry, shapely.Polygon):  # several polygons, perhaps with lines
        return [each for part in geometry.geoms if part.area for each in _shape(part)]
    if not shapely.get_num_interior_rings(geometry):
        return [shapely.get_coordinates(geometry)[:-1]]
    return [bridged(*(shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(geometry)))]
