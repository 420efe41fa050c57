"""The split table: which folds make each split."""

from collections.abc import Iterable
from numbers import Integral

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


def fold_number(split: str) -> int:
    """K, for the split `fold_K`."""
    return int(split.removeprefix("fold_"))


def checked_folds(folds: object, name: str) -> tuple[int, ...]:
    """Fold numbers, ascending and each once. `name` is the argument or key that gave them."""
    if isinstance(folds, Iterable) and not isinstance(folds, str | dict):
        given = list(folds)
        if all(isinstance(f, Integral) and not isinstance(f, bool) and f in FOLDS for f in given):
            return tuple(sorted(set(map(int, given))))
    raise Fddb360Error(f"{name} must be a list of numbers from 1 to 10, not {folds!r:.80}")
