"""Training batches. Each depends only on its step, so resuming and workers change nothing."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fddb360_datasets.augmentation.augment import Augment
from fddb360_datasets.baselines.cnn.rows import Rows
from fddb360_datasets.baselines.cnn.settings import FIRST, Arm, Settings


class Batches(torch.utils.data.Dataset):
    """Step -> images, B × crop × crop × 3, and corner boxes, B × most faces × 4, zero-padded."""

    def __init__(self, arm: Arm, plain: Rows, fisheye: Rows, settings: Settings) -> None:
        steps = settings.first_steps if arm == FIRST else settings.retraining_steps
        random = np.random.default_rng([settings.seed, arm == FIRST])
        self.seeds = random.integers(2**63, size=(steps, 2))
        upright = Augment(size=settings.crop, rotation="none")
        turned = replace(upright, rotation=arm.rotation, rotation_share=settings.rotation_share)
        photos = round(arm.plain_share * settings.batch)
        self.parts = [
            (rows, augment, _passes(rows, steps, count, random))
            for rows, augment, count in [
                (plain, upright, photos),
                (fisheye, turned, settings.batch - photos),
            ]
            if count
        ]

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        images: list[np.ndarray] = []
        objects: list[dict] = []
        for (rows, augment, order), seed in zip(self.parts, self.seeds[step], strict=False):
            batch = replace(augment, seed=seed)(rows[order[step].tolist()])
            images.extend(batch["image"])
            objects.extend(batch["objects"])
        most = max(1, *(len(faces["bbox"]) for faces in objects))
        boxes = np.zeros((len(images), most, 4), np.float32)
        for padded, faces in zip(boxes, objects, strict=True):
            padded[: len(faces["bbox"])] = np.reshape(faces["bbox"], (-1, 4))
        boxes[..., 2:] += boxes[..., :2]
        return torch.from_numpy(np.stack(images)), torch.from_numpy(boxes)


def _passes(rows: Rows, steps: int, count: int, random: np.random.Generator) -> np.ndarray:
    """Steps × count row numbers, in shuffled passes.

    A crop is placed on one face, so a pass takes a row once for each face that it has.
    """
    numbers = np.repeat(np.arange(len(rows.face_counts)), rows.face_counts.clip(min=1))
    passes = [random.permutation(numbers) for _ in range(math.ceil(steps * count / len(numbers)))]
    return np.concatenate(passes)[: steps * count].reshape(steps, count)
