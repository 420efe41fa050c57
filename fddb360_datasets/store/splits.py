"""The split table: which folds make each split."""

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.synthesis.patches import PATCHES as PATCHES

FOLDS = tuple(range(1, 11))


def _cross_validation(k: int) -> dict[str, tuple[int, ...]]:
    test = (2 * k - 1, 2 * k)
    return {"train": tuple(fold for fold in FOLDS if fold not in test), "test": test}


CROSS_VALIDATION = {f"cv_{k}": _cross_validation(k) for k in range(1, 6)}

# What the loaders offer: config -> split -> folds.
CONFIGS: dict[str, dict[str, tuple[int, ...]]] = {
    "default": {f"fold_{fold}": (fold,) for fold in FOLDS},
    **CROSS_VALIDATION,
}

# What `--split` offers. There, `cv_K` means the test part.
SPLITS = {
    "all": FOLDS,
    **CONFIGS["default"],
    **{name: parts["test"] for name, parts in CROSS_VALIDATION.items()},
}


def folds_of(split: str) -> tuple[int, ...]:
    """The folds that `all`, `fold_K` or `cv_K` is scored on."""
    if split not in SPLITS:
        raise Fddb360Error(f"unknown split {split!r}; use all, fold_1 … fold_10 or cv_1 … cv_5")
    return SPLITS[split]
