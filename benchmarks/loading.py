"""Loading through `datasets` and TFDS, beside stock `datasets` on the same folder; cards; push."""

import contextlib
import io
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchmarks.measuring import report, run, seconds
from fddb360_datasets.cards.files import card_files
from fddb360_datasets.store.reading import Store, open_store


def main() -> None:
    store = open_store()
    bare = seconds(lambda: run("python", "-c", "pass"), 10)
    imported = seconds(lambda: run("python", "-c", "import fddb360_datasets"), 10)
    report("import fddb360_datasets, beyond Python's start", f"{(imported - bare) * 1000:.0f} ms")
    report("card_files", f"{seconds(lambda: card_files(store.manifest)) * 1000:.0f} ms")
    for benchmark in (huggingface, tensorflow_datasets, push):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            benchmark(store, Path(scratch))


def huggingface(store: Store, scratch: Path) -> None:
    import datasets

    datasets.disable_progress_bars()
    paths = {"name": "fddb360", "path": str(store.folder)}

    def load(route: str, config: str, split: str | None, **options: Any) -> Any:
        cache = str(scratch / route)
        return datasets.load_dataset(paths[route], config, split=split, cache_dir=cache, **options)

    def compare(when: str, config: str, split: str | None, repeats: int) -> None:
        ours, stock = (seconds(lambda r=route: load(r, config, split), repeats) for route in paths)  # type: ignore[misc]
        what = f"load_dataset, {config}, {split or 'every split'}, {when}"
        report(what, f"{ours:.3f} s; by path {stock:.3f} s ({ours / stock:.2f} times)")

    compare("cold", "default", "fold_1", 1)
    compare("cold", "cv_1", None, 1)
    for config, split in [("default", "fold_1"), ("default", None), ("cv_1", "train")]:
        compare("warm", config, split, 10)
    for route in paths:
        size = sum(file.stat().st_size for file in (scratch / route).rglob("*.arrow"))
        report(f"Arrow cache after default and cv_1, by {route}", f"{size / 1e6:.0f} MB")
    for route in paths:
        fold = load(route, "default", "fold_1")
        rate(f"datasets by {route}, decoded", fold)
        rate(f"datasets by {route}, NumPy format", fold.with_format("numpy"))
        rate(f"datasets by {route}, streaming", load(route, "default", "fold_1", streaming=True))


def tensorflow_datasets(store: Store, scratch: Path) -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow  # noqa: F401  (its import is not ours to time)
    import tensorflow_datasets as tfds

    tfds.disable_progress_bar()

    def timed(what: str, job: Callable[..., object], repeats: int = 1) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            taken = seconds(lambda: job("fddb360", data_dir=scratch), repeats)
        report(what, f"{taken:.2f} s")

    timed("tfds.load, preparing every fold", tfds.load)
    timed("tfds.data_source, adding its format to every fold", tfds.data_source)
    timed("tfds.load, every fold, warm", tfds.load, 3)
    timed("tfds.data_source, every fold, warm", tfds.data_source, 3)
    rate("tfds.load, decoded", tfds.load("fddb360", split="fold_1", data_dir=scratch))
    rate("tfds.data_source, decoded", tfds.data_source("fddb360", split="fold_1", data_dir=scratch))


def push(store: Store, scratch: Path) -> None:
    """Against the tests' stand-in for the Hub, so the network's time is left out."""
    import huggingface_hub

    from fddb360_datasets import publishing
    from tests.hubs.stand_in import running_hub

    huggingface_hub.utils.disable_progress_bars()
    huggingface_hub.constants.HF_HUB_DISABLE_XET = True
    os.environ["HF_TOKEN"] = "made-up"
    with running_hub() as hub:
        huggingface_hub.constants.ENDPOINT = hub.url
        for what in ("push to a loopback server", "push again, with every file there"):
            report(what, f"{seconds(lambda: publishing.push('me/faces', store.folder), 1):.1f} s")


def rate(what: str, images: Iterable[object]) -> None:
    count = sum(1 for _ in images)
    report(what, f"{count / seconds(lambda: sum(1 for _ in images), 1):,.0f} images/s")


if __name__ == "__main__":
    main()
