"""The experiment's settings and its arms. Light to import: no PyTorch."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

from fddb360_datasets.errors import Fddb360Error


@dataclass(frozen=True)
class Settings:
    """The defaults were chosen on `cv_1`'s training folds, to fit two cores."""

    seed: int = 0
    backbone: str | None = "timm/resnet18.a1_in1k"  # a Hub name, a file, or None: random weights
    first_steps: int = 1500
    retraining_steps: int = 6000
    batch: int = 16
    crop: int = 256  # side of a training image; a multiple of 32
    learning_rate: float = 2.5e-3
    rotation_share: float = 0.25  # of the FDDB-360 images; the others stay upright


@dataclass(frozen=True)
class Arm:
    """One model of the experiment. Every arm but the first starts from the first's weights."""

    name: str
    title: str
    plain_share: float  # of each batch; the rest is FDDB-360
    rotation: Literal["none", "quarter", "any"] = "none"


FIRST = Arm("first", "first stage", plain_share=1)
CONTROL = Arm("plain", "control on plain photos", plain_share=1)
RETRAINED = Arm("retrained", "retrained, quarter turns", plain_share=0, rotation="quarter")
ANY_ANGLE = Arm("any-angle", "retrained, any angle", plain_share=0, rotation="any")
MIXED = Arm("mixed", "retrained, mixed", plain_share=0.25, rotation="quarter")
ARMS = {arm.name: arm for arm in (FIRST, CONTROL, RETRAINED, ANY_ANGLE, MIXED)}


def require_extra() -> None:
    for module in ("torch", "safetensors"):
        if find_spec(module) is None:
            raise Fddb360Error(
                f"the CNN baseline needs {module}", "Run `pip install 'fddb360-datasets[train]'`."
            )
