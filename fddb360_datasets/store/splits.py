"""The split table: which folds make each split. And holding photos out where there is none."""

import hashlib
from collections.abc import Iterable
from numbers import Integral, Real

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.recipes.patches import PATCHES as PATCHES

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
        raise Fddb360Error(f"unknown split {split!r}", "Use all, fold_1 … fold_10 or cv_1 … cv_5.")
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


def checked_share(val: object) -> float:
    if not isinstance(val, Real) or not 0 < float(val) < 1:
        raise Fddb360Error(f"{argument('val')} takes a share between 0 and 1, not {val!r:.80}")
    return float(val)


def held_out(photos: Iterable[str], share: float) -> set[str]:
    """This share of the names, but never none or all. Their hashes alone decide."""
    names = sorted({*photos}, key=lambda name: hashlib.sha256(name.encode()).digest())
    if len(names) < 2:
        raise Fddb360Error("one photo cannot make both a training and a validation part")
    return set(names[: min(max(round(share * len(names)), 1), len(names) - 1)])
