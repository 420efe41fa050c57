"""The ways of writing a box that `--box-format` offers. Importing this costs nothing."""

ELLIPSE = "ellipse"
BOX_FORMATS = {
    "xywh": "left, top, width and height in pixels",
    "xyxy": "corners (x1 y1 x2 y2) in pixels",
    "yxyx": "corners with y first (y1 x1 y2 x2) in pixels",
    "cxcywh": "centre, width and height in pixels",
    "xywh_norm": "left, top, width and height from 0 to 1",
    "xyxy_norm": "corners (x1 y1 x2 y2) from 0 to 1",
    "yxyx_norm": "corners with y first (y1 x1 y2 x2) from 0 to 1",
    "cxcywh_norm": "centre, width and height from 0 to 1",
    ELLIPSE: "FDDB's ellipses (major minor angle x y)",
}
