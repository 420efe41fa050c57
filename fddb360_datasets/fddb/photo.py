"""One annotated photo of a source."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True, slots=True)
class Photo:
    name: str
    fold: int
    position: int
    ellipses: np.ndarray
    image: Any

    @property
    def path(self) -> Path:
        return self.image.path

    def pixels(self) -> np.ndarray:
        return self.image.pixels()
