"""The columns of both stored formats.

They are frozen: the digests cover every one. Other columns make another format.
"""

import pyarrow as pa

CATEGORIES = ("face",)
IDS_PER_IMAGE = 10_000


def _per_object(length: int) -> pa.DataType:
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
                "bbox": _per_object(4),
                "area": pa.list_(pa.float32()),
                "category": pa.list_(pa.int64()),
                "polygon": _per_object(16),
                "outline": _per_object(64),
                "radius": pa.list_(pa.float32()),
                "visible": pa.list_(pa.float32()),
            }
        ),
        "cut_faces": pa.struct({"bbox": _per_object(4), "visible": pa.list_(pa.float32())}),
    }
)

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


def converted_schema(keypoints: int) -> pa.Schema:
    """A converted dataset's columns, for objects with so many keypoints."""
    objects = {
        "bbox": _per_object(4),
        "category": pa.list_(pa.int64()),
        "area": pa.list_(pa.float32()),
        "polygon": _per_object(8),
        "segmentation": pa.list_(pa.list_(pa.list_(pa.float32()))),
        **({"keypoints": _per_object(3 * keypoints)} if keypoints else {}),
        "radius": pa.list_(pa.float32()),
        "visible": pa.list_(pa.float32()),
        "source": pa.list_(pa.string()),
        "source_index": pa.list_(pa.int32()),
    }
    return pa.schema(
        [
            *map(ARROW_SCHEMA.field, ["image_id", "name", "image", "width", "height"]),
            ("sources", pa.list_(pa.string())),
            ("group", pa.int64()),
            ("objects", pa.struct(objects)),
            ("ignored", pa.struct(objects)),
        ]
    )


IDS_PER_SHARD = 1_000_000
CONVERTED_FIELDS = {
    "image_id": "1,000,000 × the shard's number + the row in the shard, both from 0",
    "name": "The split, the shard's number and the row",
    "image": FIELDS["image"],
    "width": FIELDS["width"],
    "height": "The image's height in pixels",
    "sources": "The names of the photos that the image shows",
    "group": "Equal in images that may share a photo. Keep a group together when you resample",
    "objects": "The ground truth: lists with one entry an object",
    "objects.bbox": "x, y, width and height in pixels",
    "objects.category": "The class label, from 0",
    "objects.area": "The mask's area in square pixels; with no mask, the box's",
    "objects.polygon": "The four corners of the rotated box, from its top left, as x1, y1, x2, …",
    "objects.segmentation": "The mask's polygons, each as x1, y1, x2, y2, …; none for a bare box",
    "objects.keypoints": "x, y and COCO's flag for each keypoint; 0, 0, 0 where it does not show",
    "objects.radius": "How far the object is from the lens's axis; 1 is the rim",
    "objects.visible": "The share of the object that shows",
    "objects.source": "The name of the object's photo",
    "objects.source_index": "The object's place among that photo's labels, from 0",
    "ignored": "Regions that are neither ground truth nor background, with the same members: "
    "crowds, what the source marks as difficult, and objects that are half or more hidden or tiny",
}


def dtype_name(arrow: pa.DataType) -> str:
    """What `datasets` calls a type of single values."""
    return f"float{arrow.bit_width}" if pa.types.is_floating(arrow) else str(arrow)
