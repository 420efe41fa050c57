"""The columns of stored format 1, and how its images are named.

They are frozen: the pinned digests cover every one. Other columns make another format.
"""

import pyarrow as pa

from fddb360_datasets.store.splits import PATCHES

CATEGORIES = ("face",)
RADIUS_BANDS = (0.5, 0.75)  # the edges between centre, middle and rim


def _per_face(length: int) -> pa.DataType:
    return pa.list_(pa.list_(pa.float32(), length))


ARROW_SCHEMA = pa.schema(
    {
        "image_id": pa.int64(),
        "name": pa.string(),
        "image": pa.struct({"bytes": pa.binary(), "path": pa.string()}),
        "width": pa.int32(),
        "height": pa.int32(),
        "fold": pa.int32(),
        "source": pa.string(),
        "patch": pa.int32(),
        "objects": pa.struct(
            {
                "id": pa.list_(pa.int64()),
                "bbox": _per_face(4),
                "area": pa.list_(pa.float32()),
                "category": pa.list_(pa.int64()),
                "polygon": _per_face(16),
                "outline": _per_face(64),
                "radius": pa.list_(pa.float32()),
                "visible": pa.list_(pa.float32()),
            }
        ),
        "cut_faces": pa.struct({"bbox": _per_face(4), "visible": pa.list_(pa.float32())}),
    }
)
ANNOTATION_COLUMNS = [name for name in ARROW_SCHEMA.names if name != "image"]

FIELDS = {
    "image_id": "6 × the photo's zero-based position in the fold lists + patch − 1",
    "name": "The photo's name, `_fisheye_` and the patch number",
    "image": "The fisheye image, an RGB JPEG",
    "width": "The image's width in pixels",
    "height": "The image's height in pixels, equal to its width",
    "fold": "The photo's fold, 1 to 10",
    "source": "The photo's name in FDDB",
    "patch": "Which of the photo's six patches, 1 to 6 from the left",
    "objects": "The faces: lists with one entry a face",
    "objects.id": "A number unique in the dataset",
    "objects.bbox": "x, y, width and height in pixels",
    "objects.area": "The box's area in square pixels",
    "objects.category": "The class label, always `face`",
    "objects.polygon": "The eight mapped points that the box bounds, as x1, y1, x2, y2, …",
    "objects.outline": "32 mapped points of the face's ellipse, as x1, y1, x2, y2, …",
    "objects.radius": "The box centre's distance from the image centre; 1 is the rim",
    "objects.visible": "The share of the face's box inside the patch, above 0.5",
    "cut_faces": "Faces half or more outside the patch, which are not ground truth",
    "cut_faces.bbox": "x, y, width and height of the visible part, in pixels",
    "cut_faces.visible": "The share of the face's box inside the patch, 0.5 at most",
}


def image_id(position: int, patch: int) -> int:
    """`position` counts photos from 0 and `patch` counts from 1."""
    return PATCHES * position + patch - 1


def face_ids(image: int, count: int) -> range:
    # From 1, because COCO's tools take an annotation id of 0 to mean "unmatched".
    return range(image * 10_000 + 1, image * 10_000 + 1 + count)


def image_name(source: str, patch: int) -> str:
    return f"{source}_fisheye_{patch}"


def file_stem(name: str) -> str:
    """A name as one file name. Base names alone would not do: FDDB repeats them."""
    return name.replace("/", "_").replace("\\", "_")
