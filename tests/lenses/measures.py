"""How well cameras, windows and labels agree with plain references. The benchmark prints them."""

import json

import cv2
import numpy as np
from pycocotools import mask as coco

from fddb360_datasets.augmentation.random_fisheye import RandomFisheye
from fddb360_datasets.lenses.camera import Camera

CALIBRATIONS = {
    "opencv-json/calibration.json": None,
    "opencv-yaml/front.yaml": None,
    "ros/camera_info.yaml": None,
    "kalibr/camchain.yaml": "cam1",
    "ocamcalib/calib_results_0.txt": None,
}
# The camera's pitch, then the view's yaw and elevation, in degrees.
PANORAMAS = {
    "frame1870.jpg": (0, 55, 10),
    "seg1259.jpg": (-90, 140, -30),
    "seg189.jpg": (90, -70, 25),
}


def real_camera(data, name, **options):
    return Camera.from_file(data / "cameras" / name, camera_name=CALIBRATIONS[name], **options)


def decibels(image, reference):
    return 10 * np.log10(255**2 / np.mean((image.astype(float) - reference) ** 2))


def centres(size):
    return np.stack(np.meshgrid(np.arange(size[0]), np.arange(size[1])), axis=-1) + 0.5


def rays_at(angles, turns):
    across = np.sin(angles)
    return np.stack([across * np.cos(turns), across * np.sin(turns), np.cos(angles)], axis=-1)


def sampled(image, points):
    """Bilinear, in floats; black outside the image and for NaN."""
    inside = ((points >= 0) & (points <= image.shape[1::-1])).all(axis=-1, keepdims=True)
    places = np.where(inside, points - 0.5, 0).astype(np.float32)
    values = cv2.remap(
        image.astype(np.float32), places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return values * inside


def supersampled(image, to_image, size, samples=8):
    """The mean of samples × samples points in each pixel."""
    steps, grid = (np.arange(samples) + 0.5) / samples - 0.5, centres(size)
    total = sum(sampled(image, to_image(grid + np.array([x, y]))) for x in steps for y in steps)
    return total / samples**2


def opencv_error(K, D, camera):
    """The furthest that a ray under 89° lands from where `cv2.fisheye` puts it."""
    random = np.random.default_rng(0)
    widest = np.radians(min(89, camera.fov / 2))
    rays = rays_at(random.uniform(0, widest, 5000), random.uniform(0, 7, 5000))
    K, D, still = np.array(K, float), np.array(D, float), np.zeros(3)
    theirs, _ = cv2.fisheye.projectPoints(rays[None], still, still, K, D, alpha=K[0, 1] / K[0, 0])
    return np.abs(camera.project(rays) - 0.5 - theirs[0]).max()


def ocamcalib_error(path, camera):
    """The furthest that a ray from OCamCalib's `cam2world`, in the field, lands from its pixel."""
    lines = [line.split() for line in path.read_text().splitlines() if line[:1] not in "#"]
    (_, *direct), _, centre, (c, d, e), shape = ([*map(float, line)] for line in lines)
    row_column = np.random.default_rng(0).random((5000, 2)) * shape - 0.5
    row, column = (row_column - centre).T
    x, y = (row - d * column) / (c - d * e), (c * column - e * row) / (c - d * e)
    z = np.polyval(direct[::-1], np.hypot(x, y))
    errors = np.abs(camera.project(np.stack([y, x, -z], 1)) - 0.5 - row_column[:, ::-1])
    return errors[np.degrees(np.arctan2(np.hypot(x, y), -z)) < camera.fov / 2].max()


def round_trip_error(camera):
    """In pixels, over the whole field and its edge."""
    angles = np.linspace(0, np.radians(camera.fov / 2), 5000)
    pixels = camera.project(rays_at(angles, 1000 * angles))
    return np.abs(camera.project(camera.unproject(pixels)) - pixels).max()


def board_error(camera, frame):
    """How far, RMS in the frame's pixels, the corners in a window are from a flat 9 × 6 grid."""

    def corners_in(image):
        found, corners = cv2.findChessboardCornersSB(
            cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (9, 6)
        )
        assert found
        return corners.reshape(-1, 2).astype(float) + 0.5

    rays = camera.unproject(2 * corners_in(cv2.resize(frame, None, None, 0.5, 0.5, cv2.INTER_AREA)))
    middle = rays.mean(axis=0) / np.linalg.norm(rays.mean(axis=0))
    window = camera.window(middle, 2.6 * np.degrees(np.arccos(rays @ middle).max()), (900, 900))
    corners, grid = corners_in(window.cut(frame)), centres((9, 6)).reshape(-1, 1, 2)
    flat = cv2.perspectiveTransform(grid, cv2.findHomography(grid, corners)[0])[:, 0]
    return np.sqrt(np.mean(np.sum((window.to_frame(flat) - window.to_frame(corners)) ** 2, axis=1)))


def panorama_decibels(data, name):
    """A 70° view pasted through a 200° Kannala–Brandt camera, against the direct projection.

    The world's y points down. None of our geometry makes the reference.
    """
    panorama = cv2.imread(str(data / "frames/panoramas" / name))
    pitch, yaw, elevation = PANORAMAS[name]

    def turned(yaw, pitch):
        about_y, about_x = (cv2.Rodrigues(np.radians(v))[0] for v in ([0, yaw, 0], [pitch, 0, 0]))
        return about_y @ about_x

    def in_panorama(rays):
        x, y, z = np.moveaxis(rays, -1, 0)
        shares = np.stack([np.arctan2(x, z) / 2, np.arctan2(y, np.hypot(x, z))], -1) / np.pi + 0.5
        return shares * panorama.shape[1::-1]

    view, to_world = turned(yaw, elevation), turned(0, pitch)
    size, focal, lens = (800, 600), 400 / np.tan(np.radians(35)), [-0.03, 0.004, -0.002, 0.0002]
    on_plane = np.dstack([centres(size) - (400, 300), np.full((600, 800), focal)])
    photo = sampled(panorama, in_panorama(on_plane @ view.T)).round().astype(np.uint8)

    def world_rays(pixels):
        x, y = np.moveaxis(pixels - 0.5 - (322, 317), -1, 0) / 190
        angle = radius = np.hypot(x, y)
        for _ in range(12):
            angle = radius / np.polyval([*lens[::-1], 1], np.minimum(angle, 2) ** 2)
        return rays_at(angle, np.arctan2(y, x)) @ to_world.T

    K = [[190, 0, 322], [0, 190, 317], [0, 0, 1]]
    camera = Camera.from_opencv(K, lens, (640, 640), mount=pitch, fov=200)
    frame = np.zeros((640, 640, 3), np.uint8)
    covered = camera.window(view[:, 2] @ to_world, 70, size).paste_into(frame, photo)
    inner = cv2.erode(covered.view(np.uint8), np.ones((3, 3))) > 0
    assert inner.sum() > 20_000
    direct = supersampled(panorama, lambda pixels: in_panorama(world_rays(pixels)), (640, 640), 2)
    return decibels(frame[inner], direct[inner])


def keypoint_errors(camera, draws):
    """How far each moved keypoint is from the centroid of the mark that was drawn on it."""
    random, grid, errors = np.random.default_rng(0), centres((320, 240)), []
    for seed in range(draws):
        point = random.uniform((20, 20), (300, 220))
        photo = np.full((240, 320, 3), 255, np.uint8)
        photo[..., 0] = np.rint(255 * np.exp(-np.sum((grid - point) ** 2, axis=-1) / 8))
        box = [*(point - 15), 30, 30]  # which the draw keeps in the field, with the whole mark
        out = RandomFisheye(camera, seed).apply(photo, [box], keypoints=[[point]])
        mark = out.image[..., :1]
        errors.append(
            np.hypot(*((grid * mark).sum(axis=(0, 1)) / mark.sum() - out.keypoints[0, 0]))
        )
    return np.array(errors)


def box_overlaps(data, camera, photos=100):
    """For COCO's objects over 32 px that stay in view: overlaps with the warped mask's box.

    The boxes come from polygons, from masks, and from bare boxes. The reference is the mask drawn
    as a picture, through the same warp.
    """
    overlaps = {"polygons": [], "masks": [], "bare boxes": []}
    for seed, (image, labels) in enumerate(coco_photos(data)[:photos]):
        labels = [each for each in labels if not each["iscrowd"] and min(each["bbox"][2:]) > 32]
        shape, boxes = (image["height"], image["width"]), [each["bbox"] for each in labels]
        polygons = [each["segmentation"] for each in labels]
        masks = [coco.decode(coco.merge(coco.frPyObjects(each, *shape))) for each in polygons]
        blank = np.zeros((*shape, 3), np.uint8)
        truths = []
        for mask in masks:
            drawn = RandomFisheye(camera, seed).apply(blank + 255 * mask[..., None], boxes).image
            truths.append(cv2.boundingRect((drawn[..., 0] > 127).view(np.uint8)))
        for kind, given in zip(overlaps, (polygons, masks, None), strict=True):
            out = RandomFisheye(camera, seed).apply(blank, boxes, masks=given)
            for box, row in zip(out.boxes, out.kept, strict=True):
                overlaps[kind].append(coco.iou([box.tolist()], [list(truths[row])], [0])[0, 0])
    return overlaps


def coco_photos(data):
    """Each photo's entry, with its `path`, and its annotations."""
    photos = []
    for split in ("train2017", "val2017"):
        folder = data / "datasets/coco"
        labels = json.loads((folder / f"annotations/instances_{split}.json").read_text())
        for image in labels["images"]:
            own = [each for each in labels["annotations"] if each["image_id"] == image["id"]]
            photos.append((image | {"path": folder / split / image["file_name"]}, own))
    return photos
