"""Training batches. Each depends only on its step, so resuming and workers change nothing."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fddb360_datasets.augmentation.augment import Augment
from fddb360_datasets.baselines.cnn.settings import FIRST, Arm, Settings
from fddb360_datasets.geometry.objects import Sample


class Batches(torch.utils.data.Dataset):
    """Step -> images, B × crop × crop × 3, and corner boxes, B × most faces × 4, zero-padded."""

    def __init__(
        self, arm: Arm, plain: Sequence[Sample], fisheye: Sequence[Sample], settings: Settings
    ) -> None:
        steps = settings.first_steps if arm == FIRST else settings.retraining_steps
        random = np.random.default_rng([settings.seed, arm == FIRST])
        self.seeds = random.integers(2**63, size=(steps, 2))
        upright = Augment(size=settings.crop, rotation="none")
        turned = replace(upright, rotation=arm.rotation, rotation_share=settings.rotation_share)
        photos = round(arm.plain_share * settings.batch)
        self.parts = [
            (samples, augment, _passes(samples, steps, count, random))
            for samples, augment, count in [
                (plain, upright, photos),
                (fisheye, turned, settings.batch - photos),
            ]
            if count
        ]

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        frames = []
        for (samples, augment, order), seed in zip(self.parts, self.seeds[step], strict=False):
            seeded = replace(augment, seed=seed)
            for number in order[step]:
                image, faces = samples[number].image, samples[number].objects
                frames.append(seeded.apply(image.pixels(), faces.boxes, faces.outlines))
        most = max(1, *(len(frame.boxes) for frame in frames))
        boxes = np.zeros((len(frames), most, 4), np.float32)
        for padded, frame in zip(boxes, frames, strict=True):
            padded[: len(frame.boxes)] = frame.boxes
        boxes[..., 2:] += boxes[..., :2]
        images = np.stack([frame.image for frame in frames])
        return torch.from_numpy(images), torch.from_numpy(boxes)


def _passes(
    samples: Sequence[Sample], steps: int, count: int, random: np.random.Generator
) -> np.ndarray:
    """Steps × count sample numbers, in shuffled passes.

    A crop is placed on one face, so a pass takes a sample once for each face that it has.
    """
    numbers = np.repeat(np.arange(len(samples)), [max(len(each.objects), 1) for each in samples])
    passes = [random.permutation(numbers) for _ in range(math.ceil(steps * count / len(numbers)))]
    return np.concatenate(passes)[: steps * count].reshape(steps, count)
