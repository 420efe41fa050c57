"""Opening a trained model for `fddb360 detect`. Importing this module needs no PyTorch."""

from typing import TYPE_CHECKING

from fddb360_datasets.baselines.cnn.settings import require_extra
from fddb360_datasets.files import StrPath

if TYPE_CHECKING:
    from fddb360_datasets.baselines.cnn.model import Model


def load_detector(path: StrPath) -> "Model":
    """A callable from RGB pixels to N × 5 detections, with `name` and `training_folds`."""
    require_extra()
    import torch

    from fddb360_datasets.baselines.cnn.model import open_model

    torch.set_num_threads(1)  # `detect` runs one process a core
    return open_model(path)
