"""Until baselines/cnn imports Frame."""

from fddb360_datasets.objects import Frame as Augmented

__all__ = ["Augmented"]
