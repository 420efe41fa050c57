"""What the network is taught: cells near a face's centre give its box, and score their own fit."""

import torch
from torch import Tensor
from torch.nn import functional

from fddb360_datasets.baselines.cnn.network import STRIDE

FACE_WEIGHT = 10  # in background cells


def detection_loss(logits: Tensor, boxes: Tensor, cells: Tensor, faces: Tensor) -> Tensor:
    """Quality focal loss (Li et al., 2020) on the scores, and generalised IoU on the boxes.

    `faces` is B × most faces × 4 corner boxes; rows of zeros are padding.
    """
    centres, sizes = (faces[..., :2] + faces[..., 2:]) / 2, faces[..., 2:] - faces[..., :2]
    # Even the thinnest face at the rim reaches a cell.
    reach = (0.6 * (sizes * STRIDE).sqrt()).clamp(min=0.75 * STRIDE)
    distances = ((cells[None, :, None] - centres[:, None]) / reach[:, None]).square().sum(dim=-1)
    distance, nearest = distances.masked_fill(sizes[:, None, :, 0] == 0, torch.inf).min(dim=-1)
    on_face = (distance < 1).float()
    # However many cells a face has, together they weigh the same.
    cells_of_face = torch.zeros_like(sizes[..., 0]).scatter_add_(1, nearest, on_face)
    weight = torch.where(on_face > 0, FACE_WEIGHT / cells_of_face.gather(1, nearest), 1)

    overlap, generalised = overlaps(boxes, faces.take_along_dim(nearest[..., None], dim=1))
    wanted = overlap.detach() * on_face
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    losses = entropy * (logits.sigmoid() - wanted).square() + (1 - generalised) * on_face
    return (weight * losses).sum() / (weight * on_face).sum().clamp(min=FACE_WEIGHT)


def overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Intersection over union of paired corner boxes, plain and generalised."""
    least, most = torch.minimum(a, b), torch.maximum(a, b)
    shared = _area(most[..., :2], least[..., 2:])
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - shared + 1e-6
    hull = _area(least[..., :2], most[..., 2:]) + 1e-6
    return shared / union, shared / union - (hull - union) / hull


def _area(low: Tensor, high: Tensor) -> Tensor:
    width, height = (high - low).clamp(min=0).unbind(dim=-1)
    return width * height
