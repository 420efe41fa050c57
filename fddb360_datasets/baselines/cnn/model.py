"""A trained model: finding faces with it, saving it and opening it."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import safetensors
import safetensors.torch
import torch

from fddb360_datasets.baselines.cnn.loss import overlaps
from fddb360_datasets.baselines.cnn.network import COARSEST, FaceNetwork
from fddb360_datasets.baselines.weights import download
from fddb360_datasets.checks import check_format_version
from fddb360_datasets.detection.photos import FDDB, Photos
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath, replacing
from fddb360_datasets.geometry.arrays import checked_image
from fddb360_datasets.store.splits import checked_folds

FORMAT_VERSION = 1
LEAST_SCORE = 0.1
SAME_FACE = 0.5  # boxes that overlap more than this are merged
# Each image is seen at these zooms, for faces up to these sizes in pixels.
VIEWS = {1.0: math.inf, 1.5: 96}
_METADATA_KEY = "fddb360_cnn"


@dataclass
class Model:
    """A trained network, with its name and what it was trained on."""

    network: FaceNetwork
    name: str
    training_folds: tuple[int, ...]
    photos: Photos = FDDB  # whose folds those are

    @torch.inference_mode()
    def __call__(self, image: np.ndarray) -> np.ndarray:
        """RGB pixels -> N × 5 of x, y, w, h and score, best first."""
        image = checked_image(image, "image")
        views = [self._candidates(image, zoom, largest) for zoom, largest in VIEWS.items()]
        candidates = torch.cat(views).cpu().double()
        found = _merged(candidates[candidates[:, 4] > LEAST_SCORE]).numpy()
        # The scorer rounds corners to whole pixels, so more digits would only lengthen the file.
        corners = found[:, :4].clip(0, image.shape[1::-1] * 2).round()
        sizes = corners[:, 2:] - corners[:, :2]
        return np.column_stack([corners[:, :2], sizes, found[:, 4].round(3)])[sizes.all(axis=1)]

    def _candidates(self, image: np.ndarray, zoom: float, largest: float) -> torch.Tensor:
        """Each cell's corner box, in the image's own pixels, and its score."""
        zoomed = cv2.resize(image, None, fx=zoom, fy=zoom)
        below, right = (-side % COARSEST for side in zoomed.shape[:2])
        pixels = torch.from_numpy(np.pad(zoomed, [(0, below), (0, right), (0, 0)]))
        device = self.network.head.weight.device
        logits, corners = self.network(pixels[None].to(device, non_blocking=True))
        corners = corners[0] / zoom
        fits = (corners[:, 2:] - corners[:, :2]).prod(dim=1) < largest**2
        return torch.column_stack([corners, logits[0].sigmoid() * fits])

    def save(self, path: StrPath) -> None:
        about = {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "training_folds": self.training_folds,
            "custom_source": self.photos.custom_source,
            "fingerprints": self.photos.fingerprints,
        }
        weights = {name: values.contiguous() for name, values in self.network.state_dict().items()}
        with replacing(path) as draft:
            draft.write_bytes(safetensors.torch.save(weights, {_METADATA_KEY: json.dumps(about)}))


def _merged(candidates: torch.Tensor) -> torch.Tensor:
    """Keep the best of each cluster of boxes, moved to the cluster's mean, weighted by score."""
    corners, scores = candidates[:, :4], candidates[:, 4]
    boxes = torch.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    best = [int(row) for row in cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), 0, SAME_FACE)]
    votes = (overlaps(corners[best, None], corners)[0] > SAME_FACE) * scores
    means = votes @ corners / votes.sum(dim=1, keepdim=True)
    return torch.column_stack([means, scores[best]])


def open_model(path: StrPath) -> Model:
    """A saved model, ready to detect, on the GPU if there is one."""
    weights, metadata = _read(path)
    network = FaceNetwork()
    foreign = Fddb360Error(f"{path} is not a model that `fddb360 experiment` wrote")
    try:
        about = json.loads(metadata[_METADATA_KEY])
        version = about["format_version"]
    except (KeyError, TypeError, ValueError) as error:
        raise foreign from error
    check_format_version(version, FORMAT_VERSION, path)
    try:
        network.load_state_dict(weights)
        name, folds = about["name"], checked_folds(about["training_folds"], "training_folds")
        prints = about.get("fingerprints")  # of a custom source; 1.0.0 recorded none
        by_fold = prints and {int(fold): photos for fold, photos in prints.items()}
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise foreign from error
    return Model(_placed(network).eval(), name, folds, Photos(about.get("custom_source"), by_fold))


def new_network(backbone: str | None, seed: int) -> FaceNetwork:
    """An untrained network. `backbone` is ResNet-18's weights: a file, or a name on the Hub."""
    torch.manual_seed(seed)
    network = FaceNetwork()
    if backbone:
        is_file = backbone.endswith(".safetensors") or Path(backbone).is_file()
        weights, _ = _read(backbone if is_file else _download(backbone))
        try:
            wanted = {name: weights[name] for name in network.backbone.state_dict()}
            network.backbone.load_state_dict(wanted)
        except (KeyError, RuntimeError) as error:
            raise Fddb360Error(f"{backbone} is not a ResNet-18 in timm's layout") from error
    return _placed(network)


def _download(name: str) -> str:
    remedy = f"give {argument('backbone')} a ResNet-18 .safetensors file, or `none` for no weights"
    return download(name, "model.safetensors", remedy)


def _read(path: StrPath) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    try:
        with safetensors.safe_open(path, "pt") as stored:
            names = stored.keys()
            weights = {name: stored.get_tensor(name) for name in names}
            metadata = stored.metadata() or {}
    except (OSError, safetensors.SafetensorError) as error:
        raise Fddb360Error(f"cannot read {path} as safetensors: {error}") from error
    if not all(values.isfinite().all() for values in weights.values()):
        raise Fddb360Error(f"{path} holds weights that are not finite")
    return weights, metadata


def _placed(network: FaceNetwork) -> FaceNetwork:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
