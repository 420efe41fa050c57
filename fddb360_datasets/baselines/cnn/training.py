"""The training loop, with its checkpoint."""

import math
import time
from pathlib import Path

import cv2
import torch
from torch.utils.data import DataLoader
from tqdm import tqdm

from fddb360_datasets.baselines.cnn.batches import Batches
from fddb360_datasets.baselines.cnn.loss import detection_loss
from fddb360_datasets.baselines.cnn.network import FaceNetwork, cell_centres
from fddb360_datasets.baselines.cnn.settings import Settings
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import replacing

CHECKPOINT_SECONDS = 60


def share_cores(cores: int | None) -> int:
    """Give the cores to the network, or to loader workers if it has a GPU; return their number."""
    cores = cores or torch.get_num_threads()
    threads = 1 if torch.cuda.is_available() else cores
    torch.set_num_threads(threads)
    _no_opencv_threads()
    return min(cores - threads, 8)


def _no_opencv_threads(worker: int = 0) -> None:
    """Turn off OpenCV's threads. On images this small, they cost more than they save."""
    cv2.setNumThreads(0)


def make_optimizer(network: FaceNetwork, settings: Settings) -> torch.optim.Optimizer:
    """Put the network in training mode. Pretrained early layers stay fixed, to save time."""
    network.train()
    if settings.backbone:
        network.backbone.early_layers().requires_grad_(False).eval()
    learning = [weights for weights in network.parameters() if weights.requires_grad]
    return torch.optim.AdamW(learning, weight_decay=0.05, fused=True)


def take_step(
    network: FaceNetwork,
    optimizer: torch.optim.Optimizer,
    images: torch.Tensor,
    faces: torch.Tensor,
) -> torch.Tensor:
    logits, boxes = network(images)
    loss = detection_loss(logits, boxes, cell_centres(images), faces)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


def train(
    network: FaceNetwork, batches: Batches, settings: Settings, checkpoint: Path, workers: int = 0
) -> None:
    """Train in place, going on from `checkpoint` if an interrupted run left one."""
    device = network.head.weight.device
    optimizer = make_optimizer(network, settings)
    done = _resume(checkpoint, network, optimizer) if checkpoint.exists() else 0
    steps = len(batches)
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=range(done, steps),
        num_workers=workers,
        worker_init_fn=_no_opencv_threads,
        pin_memory=device.type == "cuda",
    )
    saved = time.monotonic()
    with tqdm(loader, checkpoint.stem, steps, initial=done, unit="step", disable=None) as progress:
        for step, batch in enumerate(progress, done + 1):
            optimizer.param_groups[0]["lr"] = settings.learning_rate * _schedule(step / (steps + 1))
            images, faces = (tensor.to(device, non_blocking=True) for tensor in batch)
            loss = take_step(network, optimizer, images, faces)
            if step % 20 == 0:  # reading the loss makes a GPU wait
                progress.set_postfix(loss=f"{loss:.3f}", refresh=False)
            if time.monotonic() - saved >= CHECKPOINT_SECONDS:
                with replacing(checkpoint) as draft, draft.open("wb") as stream:
                    torch.save((step, network.state_dict(), optimizer.state_dict()), stream)
                saved = time.monotonic()


def _schedule(progress: float) -> float:
    """A short warm-up, then half a cosine down to nothing."""
    return min(progress / 0.05, (1 + math.cos(math.pi * progress)) / 2)


def _resume(checkpoint: Path, network: FaceNetwork, optimizer: torch.optim.Optimizer) -> int:
    try:
        step, weights, moments = torch.load(checkpoint, "cpu", weights_only=True)
        network.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    except Exception as error:  # a damaged file raises one of many kinds
        raise Fddb360Error(
            f"{checkpoint} is damaged", "Delete it to train this arm again."
        ) from error
    return step
