"""YuNet (Wu, Peng and Yu, 2023), a small face detector trained on WIDER FACE, run by OpenCV."""

from pathlib import Path

import cv2
import numpy as np

from fddb360_datasets.baselines.weights import download
from fddb360_datasets.errors import Fddb360Error, argument

REPOSITORY, FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
LEAST_SCORE = 0.05  # low, so that the curve reaches the hard faces
SAME_FACE = 0.3  # of two boxes that overlap more than this, the weaker is dropped
_STRIDE = 32  # the network needs sides that are multiples of this


def published_weights() -> Path:
    return Path(download(REPOSITORY, FILE, f"give {argument('model')} a YuNet .onnx file"))


class YuNet:
    """RGB pixels of any size -> N × 5 of x, y, w, h and score, best first."""

    def __init__(self, path: Path) -> None:
        try:
            weights = np.frombuffer(path.read_bytes(), np.uint8)
        except OSError as error:
            raise Fddb360Error(f"cannot read the model {path}: {error.strerror}") from error
        # OpenCV 5 warns of a setting that it makes itself, and logs the errors that it raises.
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        try:
            self._network = cv2.FaceDetectorYN.create(
                "onnx", weights, weights[:0], (_STRIDE, _STRIDE), LEAST_SCORE, SAME_FACE
            )
            self(np.zeros((2 * _STRIDE, 2 * _STRIDE, 3), np.uint8))
        except cv2.error as error:
            raise Fddb360Error(
                f"{path} is not a YuNet model that OpenCV {cv2.__version__} can run. "
                f"Use {FILE}, from {REPOSITORY} on the Hugging Face Hub."
            ) from error
        finally:
            cv2.utils.logging.setLogLevel(level)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        self._network.setInputSize((image.shape[1], image.shape[0]))
        _, faces = self._network.detect(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        if faces is None:
            return np.empty((0, 5))
        faces = faces.astype(np.float64)
        return np.column_stack([faces[:, :4].round(1), faces[:, 14].round(4)])
