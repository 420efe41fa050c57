"""Converting any labelled photos to a fisheye dataset."""

import json
from contextlib import nullcontext
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fddb360_datasets import limits
from fddb360_datasets.checks import checked_seed, checked_workers
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath
from fddb360_datasets.formats.labels.folders import located
from fddb360_datasets.formats.labels.reading import read_labels
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.pipeline import folder as folders
from fddb360_datasets.pipeline.executors import Runner, dask_runner, local_runner
from fddb360_datasets.pipeline.privacy import source_name, without_places
from fddb360_datasets.pipeline.tasks import DamagedPhotosError, plan_tasks, settings_tag
from fddb360_datasets.pipeline.verifying import verify
from fddb360_datasets.recipes.recipes import recipe_for
from fddb360_datasets.store.conversion import (
    CONVERTED_FORMAT,
    RECIPE_VERSION,
    SHARD_FILE,
    Conversion,
)
from fddb360_datasets.store.locating import home_dataset
from fddb360_datasets.store.manifest import fold_files, shard_files, sound_manifest
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.splits import checked_share, held_out


def convert(
    source: Any,
    out: StrPath,
    *,
    camera: Camera | None = None,
    images: StrPath | None = None,
    views: int = 1,
    val: float | None = None,
    seed: int = 0,
    skip_bad: bool = False,
    box_format: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Store:
    """Make a fisheye dataset from labelled photos. Classes, their ids and the splits are kept.

    The same call goes on after a stop, and repairs a damaged dataset. It never replaces a dataset
    that was made from another source or with other settings.

    Args:
        source: COCO, YOLO, Pascal VOC, WIDER FACE or FDDB labels, as a folder or a file; or a
            Hugging Face dataset. Like `images` and `out`, it may be an fsspec address.
        out: A new or empty folder.
        camera: Fill this camera's frames, each with several photos. By default each photo gives
            six or more square images through the paper's lens.
        images: The photos' folder, if they are not where the format has them.
        views: How many times each photo is shown, each time in another place.
        val: For a source with one split or none, the share of its photos that go to `val`. The
            others go to `train`. Their names alone decide.
        seed: Changes where photos are placed, and the paper's margins.
        skip_bad: Go on without photos that are missing, damaged or wrongly labelled, and list them
            in the manifest.
        box_format: How a Hugging Face or COCO source writes boxes, such as `xyxy`, if that is
            in doubt.
        workers: How many local cores to use; by default all.
        scheduler: A Dask scheduler's address, to use its workers in place of local cores. They
            must see the photos and `out` under the same names. The result is the same.

    Returns:
        The dataset, which `datasets.load_dataset` opens by its `.folder`.

    Raises:
        Fddb360Error: With every fault of the labels, before any pixel is made.

    Example:
        >>> camera = Camera.ideal("equidistant", fov=180, mount="ceiling")
        >>> convert("coco", "fisheye-coco", camera=camera, val=0.2).splits  # doctest: +SKIP
        {'train': 12, 'val': 3}
    """
    if not (camera is None or isinstance(camera, Camera)):
        raise Fddb360Error(
            f"{argument('camera')} takes a Camera, such as Camera.from_file(path) or "
            f"Camera.ideal('equidistant', 180); not {camera!r:.80}."
        )
    if scheduler is not None and workers is not None:
        raise Fddb360Error(f"give {argument('workers')} or {argument('scheduler')}, not both.")
    recipe, seed, workers = recipe_for(camera, views), checked_seed(seed), checked_workers(workers)
    val = None if val is None else checked_share(val)
    settings = {"recipe": _as_json(recipe.to_dict()), "seed": seed, "val": val}
    folder = _checked_folder(out)
    _earlier(folder, settings)  # so that a refusal does not wait for the labels

    with nullcontext() if scheduler is None else dask_runner(scheduler) as cluster:
        labels = read_labels(source, images, box_format=box_format, skip_bad=bool(skip_bad))
        if (work := len(labels) * recipe.views) > limits.CONVERTED_VIEWS:
            raise Fddb360Error(
                f"{len(labels):,} photos in {views:,} views pass the limit of "
                f"{limits.CONVERTED_VIEWS:,} in all. Lower {argument('views')}."
            )
        places = [source, images, *set(labels.folders)]
        manifest = Conversion(
            format_version=CONVERTED_FORMAT,
            dataset_version=RECIPE_VERSION,
            **settings,
            date=datetime.now(UTC).date().isoformat(),
            source=_description(source, labels),
            classes=_as_json(asdict(labels.classes)),
            skipped=without_places(labels.faults, places),
            shards=[],
        )
        labels = _with_final_splits(labels, val)
        in_memory = any(getattr(p, "protocol", "") == "memory" for p in [folder, *places])
        with nullcontext(cluster) if cluster else local_runner(workers, work, in_memory) as runner:
            return _make(folder, manifest, labels, runner, bool(skip_bad))


def _make(
    folder: Path, manifest: Conversion, labels: Source, runner: Runner, skip_bad: bool
) -> Store:
    with folders.locked(folder) as writable:
        earlier = _earlier(folder, manifest.settings)
        if earlier:
            if earlier.custom_source != manifest.custom_source:
                raise _occupied(folder, "was converted from other photos or labels")
            manifest = earlier
        if not writable:
            if earlier:
                return verify(folder)
            raise Fddb360Error(f"cannot write in {folder}. Give another {argument('out')}.")
        try:
            folders.begin(folder)
            shards = []
            with tqdm(desc="Converting", total=len(labels), unit="photo") as progress:
                for shard in runner(plan_tasks(folder, manifest, labels, skip_bad)):
                    shards.append(shard)
                    progress.update(shard.photos + len(shard.skipped))
            manifest = replace(manifest, shards=sorted(shards, key=lambda shard: shard.number))
            folders.commit(folder, earlier, manifest)
        except DamagedPhotosError as error:
            raise Fddb360Error(
                f"{error}\nReplace them, or give {argument('skip_bad', True)} to go on without "
                "them. Finished shards are kept."
            ) from None
        except OSError as error:
            raise Fddb360Error(
                f"cannot write in {folder}: {error.strerror or error}. Finished shards are kept "
                "for the next run."
            ) from error
    return Store(folder, manifest)


def _checked_folder(out: StrPath) -> Path:
    folder = located(out)
    if isinstance(folder, Path):
        folder = folder.resolve()
        if folder == home_dataset():
            raise Fddb360Error(f"{folder} is kept for FDDB-360. Give another {argument('out')}.")
    folders.refuse_foreign(folder)
    return folder


def _earlier(folder: Path, settings: dict[str, Any]) -> Conversion | None:
    """The folder's manifest, if it is sound. What other settings made is refused, whole or not."""
    earlier = sound_manifest(folder)
    if (earlier and not isinstance(earlier, Conversion)) or fold_files(folder / folders.DATA):
        raise _occupied(folder, "holds a dataset that `fddb360 build` made")
    assert earlier is None or isinstance(earlier, Conversion)
    if earlier:
        then, now = (_by_argument(each) for each in (earlier.settings, settings))
        if changed := [argument(name) for name in now if then[name] != now[name]]:
            raise _occupied(folder, f"was converted with another {' and '.join(changed)}")
        if earlier.dataset_version != RECIPE_VERSION:
            raise _occupied(folder, f"was made by version {earlier.dataset_version} of the recipes")
    else:
        tag = f"-{settings_tag(settings)}"
        if any(tag not in path.name for path in shard_files(folder / folders.DATA, SHARD_FILE)):
            names = ", ".join(map(argument, _by_argument(settings)))
            raise _occupied(folder, f"holds part of a conversion with other settings ({names})")
    return earlier


def _by_argument(settings: dict[str, Any]) -> dict[str, Any]:
    recipe = settings["recipe"]
    return {"camera": recipe.get("camera"), "views": recipe["views"]} | {
        name: settings[name] for name in ("seed", "val")
    }


def _occupied(folder: Path, reason: str) -> Fddb360Error:
    return Fddb360Error(f"{folder} {reason}. Give another {argument('out')}, or delete it first.")


def _description(source: Any, labels: Source) -> dict[str, Any]:
    return {
        "name": source_name(source),
        "format": labels.format,
        "digest": labels.digest(),
        "photos": len(labels),
        "objects": int(labels.counts.sum()),
        "credit": labels.credit,
        "oddities": labels.oddities,
    }


def _with_final_splits(labels: Source, val: float | None) -> Source:
    if val is None:
        # `datasets` keeps this name for the union of all splits, and so do we.
        names = [f"{name}_" if name.lower() == "all" else name for name in labels.split_names]
        return replace(labels, split_names=names)
    if len(labels.splits) > 1:
        raise Fddb360Error(
            f"the source has the splits {', '.join(labels.splits)}, which are kept. Leave out "
            f"{argument('val')}, or name the labels of one split as the source."
        )
    originals = labels.originals  # the copies of a photo must not straddle the splits
    photos, chosen = labels.photos.copy(), held_out(originals, val)
    photos["split"] = [name in chosen for name in originals]
    return replace(labels, split_names=["train", "val"], photos=photos)


def _as_json(value: Any) -> Any:
    """As it will be read back, with lists for tuples."""
    return json.loads(json.dumps(value))
