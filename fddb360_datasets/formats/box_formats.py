"""The ways of writing a box, and the resized frames that it may be measured in.

The command line lists them in its help, so this module imports no NumPy.
"""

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

# `KIND:N` for `resized_to`. A bare `N` or `WxH` is `stretch`.
RESIZINGS = {
    "stretch": "resized to {} × {} pixels",
    "long": "resized to a longer side of {} pixels",
    "letterbox": "resized to fit {0} × {0} pixels, and centred there",
    "short": "resized to a shorter side of {} pixels",
    "scale": "scaled to {} times their size",
    "pad": "centred in {0} × {0} pixels, without scaling",
    "border": "given a border of {} pixels",
}
NOT_RESIZED = "none"
STORED = "stored"  # not resized, and not turned by its EXIF rotation either
