"""Frames with coloured blobs, and a detector of them whose class is the colour."""

import cv2
import numpy as np

COLOURS = "red", "green", "blue"


def ray(off_axis, turn):
    off_axis, turn = np.radians([off_axis, turn])
    return np.array([*np.sin(off_axis) * np.array([np.cos(turn), np.sin(turn)]), np.cos(off_axis)])


def scene(camera, blobs):
    """Each blob is a direction, an upright ellipse's width and height in degrees, and a colour."""
    pixels = np.dstack(np.meshgrid(*map(np.arange, camera.size))) + 0.5
    frame = np.zeros((*camera.size[::-1], 3), np.uint8)
    frame[camera.radius(pixels) <= 1] = 70
    for direction, sides, colour in blobs:
        flat = camera.window(direction, 90, (2, 2)).to_flat(pixels) - 1
        inside = ((flat / np.tan(np.radians(sides) / 2)) ** 2).sum(axis=2) <= 1
        frame[inside, COLOURS.index(colour)] = 255
    return frame


def find(image):
    found = []
    for channel, colour in enumerate(COLOURS):
        stats = cv2.connectedComponentsWithStats((image[..., channel] > 160).view(np.uint8))[2]
        found += [
            {"bbox": row[:4], "score": 0.9, "category_id": colour}
            for row in stats[1:]
            if row[4] > 8
        ]
    return found


def find_in_batch(images):
    return [find(image) for image in images]
