"""YuNet (Wu, Peng and Yu, 2023), a small face detector trained on WIDER FACE, run by OpenCV."""

from pathlib import Path

import cv2
import numpy as np

from fddb360_datasets.baselines.weights import download
from fddb360_datasets.errors import Fddb360Error, argument

REPOSITORY, FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
LEAST_SCORE = 0.05  # low, so that the curve reaches the hard faces
NMS_OVERLAP = 0.3  # of two boxes that overlap more than this, the lower-scoring one is dropped
# With a side of 32 pixels or less, OpenCV 4 gives other boxes on each call, some with score 1.
LEAST_SIDE = 64

_logging = getattr(cv2.utils, "logging", cv2)  # `setLogLevel` moved there in OpenCV 4.13
_SILENT = 0


def published_weights() -> Path:
    return Path(download(REPOSITORY, FILE, f"give {argument('model')} a YuNet .onnx file"))


class YuNet:
    """Takes RGB pixels of any size, and returns N × 5 of x, y, w, h and score, best first."""

    def __init__(self, path: Path) -> None:
        try:
            model = np.frombuffer(_with_fixed_input(path.read_bytes()), np.uint8)
        except OSError as error:
            raise Fddb360Error(
                f"cannot read the model {path}: {error.strerror}",
                f"Give {argument('model')} a YuNet .onnx file.",
            ) from error
        # OpenCV 5 warns of a setting that it makes itself, and logs the errors that it raises.
        level = _logging.setLogLevel(_SILENT)
        try:
            no_config = np.empty(0, np.uint8)
            self._network = cv2.FaceDetectorYN.create(
                "onnx", model, no_config, (LEAST_SIDE, LEAST_SIDE), LEAST_SCORE, NMS_OVERLAP
            )
            self(np.zeros((LEAST_SIDE, LEAST_SIDE, 3), np.uint8))
        except cv2.error as error:
            raise Fddb360Error(
                f"{path} is not a YuNet model that OpenCV {cv2.__version__} can run",
                f"Use {FILE}, from {REPOSITORY} on the Hugging Face Hub.",
            ) from error
        finally:
            _logging.setLogLevel(level)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        if min(image.shape[:2]) < LEAST_SIDE:
            below, right = (max(LEAST_SIDE - side, 0) for side in image.shape[:2])
            image = np.pad(image, ((0, below), (0, right), (0, 0)))
        self._network.setInputSize((image.shape[1], image.shape[0]))
        _, faces = self._network.detect(image)
        if faces is None:
            return np.empty((0, 5))
        faces = faces.astype(np.float64)  # a box, five landmarks and a score
        return np.column_stack([faces[:, :4].round(1), faces[:, 14].round(4)])


def _with_fixed_input(model: bytes) -> bytes:
    """Give numbers to the named input dimensions of a `dynamic` export, which OpenCV 4 refuses.

    OpenCV runs the result at any size. In ONNX's protobuf, a dimension is a name (tag 0x12) or a
    varint (tag 0x08). The varint is padded to the name's length, so that no other byte changes.
    """
    for name, size in [(b"batch", 1), (b"height", LEAST_SIDE), (b"width", LEAST_SIDE)]:
        header = bytes([0x0A, len(name) + 2])
        named = bytes([0x12, len(name)]) + name
        numbered = bytes([0x08, 0x80 | size]) + b"\x80" * (len(name) - 1) + b"\x00"
        model = model.replace(header + named, header + numbered)
    return model
