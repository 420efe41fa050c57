"""Converting any labelled photos to a fisheye dataset."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fddb360_datasets import limits
from fddb360_datasets.checks import checked_seed, checked_workers
from fddb360_datasets.errors import Fddb360Error, argument, counted
from fddb360_datasets.files import StrPath, is_address
from fddb360_datasets.formats.labels.reading import read_labels
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.pipeline import folder as folders
from fddb360_datasets.pipeline.converted_shards import (
    ConvertedShard,
    DamagedPhotosError,
    count_fates,
    plan_shards,
    settings_tag,
)
from fddb360_datasets.pipeline.privacy import is_place, source_name, without_places
from fddb360_datasets.pipeline.shards import KEPT, make_dataset
from fddb360_datasets.pipeline.splitting import with_final_splits
from fddb360_datasets.pipeline.verifying import verify
from fddb360_datasets.pools import Map, in_batches, on_cluster, on_processes, on_threads
from fddb360_datasets.recipes.recipes import recipe_for
from fddb360_datasets.store.conversion import CONVERTED_FORMAT, RECIPE_VERSION, Conversion
from fddb360_datasets.store.locating import home_dataset, reached
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.records import as_json
from fddb360_datasets.store.splits import GROUP_RULES, checked_share

PHOTOS_A_TASK = 64  # when workers only check or hash them
WORTH_PROCESSES = 1000  # photos × views; a smaller job ends before processes repay their start


def convert(
    source: Any,
    out: StrPath,
    *,
    camera: Camera | None = None,
    images: StrPath | None = None,
    views: int = 1,
    val: float | None = None,
    groups: str | None = None,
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
        val: The share of the training photos that go to `val`, if the source has no such split.
            Related photos stay together, and their names decide.
        groups: With `val`, which photos are related: those of one `folder`, or only the copies of
            one `image`. By default, copies and the numbered frames of a video.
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
            f"{argument('camera')} takes a Camera, not {camera!r:.80}",
            "Make one with Camera.from_file(path) or Camera.ideal('equidistant', 180).",
        )
    if scheduler is not None and workers is not None:
        raise Fddb360Error(f"give {argument('workers')} or {argument('scheduler')}, not both")
    recipe, seed, workers = recipe_for(camera, views), checked_seed(seed), checked_workers(workers)
    val = None if val is None else checked_share(val)
    if groups is not None and (val is None or groups not in GROUP_RULES):
        raise Fddb360Error(
            f"{argument('groups')} takes image or folder, and needs {argument('val')}"
        )
    settings = {"recipe": as_json(recipe.to_dict()), "seed": seed, "val": val, "groups": groups}
    folder = _checked_folder(out)
    _earlier(folder, settings)  # so that a refusal does not wait for the labels
    for place in (source, images):
        if is_place(place) and is_address(place):
            reached(place)

    with nullcontext() if scheduler is None else on_cluster(scheduler) as cluster:
        checks = in_batches(cluster, PHOTOS_A_TASK) if cluster else None
        labels = read_labels(
            source, images, box_format=box_format, skip_bad=bool(skip_bad), map_photos=checks
        )
        if (work := len(labels) * recipe.views) > limits.CONVERTED_VIEWS:
            raise Fddb360Error(
                f"{counted(len(labels), 'photo')} in {counted(views, 'view')} pass the limit of "
                f"{limits.CONVERTED_VIEWS:,} in all",
                f"Lower {argument('views')}.",
            )
        places = [source, images, *set(labels.folders)]
        manifest = Conversion(
            format_version=CONVERTED_FORMAT,
            dataset_version=RECIPE_VERSION,
            **settings,
            date=datetime.now(UTC).date().isoformat(),
            source=_description(source, labels),
            classes=as_json(asdict(labels.classes)),
            skipped=without_places(labels.faults, places),
            shards=[],
        )
        pool = nullcontext(cluster) if cluster else _local_pool(workers, work, [folder, *places])
        with pool as mapped:
            return _make(folder, manifest, labels, mapped, bool(skip_bad))


def _local_pool(workers: int, work: int, places: list[Any]) -> AbstractContextManager[Map]:
    """Processes for a large job, since moving labels holds the GIL; threads for a small one."""
    # Other processes cannot see the files on fsspec's `memory://`.
    in_memory = any(getattr(place, "protocol", "") == "memory" for place in places)
    pool = on_threads if workers == 1 or in_memory or work < WORTH_PROCESSES else on_processes
    return pool(workers, 2 * workers)


def _make(folder: Path, manifest: Conversion, source: Source, mapped: Map, skip_bad: bool) -> Store:
    hashing = in_batches(mapped, PHOTOS_A_TASK)
    labels, tally = with_final_splits(source, manifest.val, manifest.groups, hashing)

    def make_shards() -> Conversion:
        planned, records = plan_shards(folder, manifest, labels, skip_bad), []
        with tqdm(desc="Converting", total=len(labels), unit="photo") as progress:
            for record in mapped(ConvertedShard.run, planned):
                records.append(record)
                progress.update(record.photos + len(record.skipped))
        count_fates(tally, records)
        description = manifest.source | {"tally": tally.to_dict()}
        return replace(manifest, shards=records, source=description)

    with folders.locked(folder) as writable:
        if earlier := _earlier(folder, manifest.settings):
            if earlier.custom_source != manifest.custom_source:
                raise folders.occupied(folder, "was converted from other photos or labels")
            if not writable:
                return verify(folder)
            manifest = earlier
        if not writable:
            raise Fddb360Error(f"cannot write in {folder}", f"Give another {argument('out')}.")
        try:
            return make_dataset(folder, earlier, make_shards)
        except DamagedPhotosError as error:
            remedy = f"Replace them, or give {argument('skip_bad', True)} to leave them out. {KEPT}"
            raise Fddb360Error(error.cause, remedy) from None


def _checked_folder(out: StrPath) -> Path:
    folder = reached(out)
    if folder == home_dataset():
        raise Fddb360Error(f"{folder} is kept for FDDB-360", f"Give another {argument('out')}.")
    folders.refuse_foreign(folder)
    return folder


def _earlier(folder: Path, settings: dict[str, Any]) -> Conversion | None:
    """The folder's manifest, if it is sound. What other settings made is refused, whole or not."""
    earlier, now = folders.earlier_manifest(folder, Conversion), _by_argument(settings)
    if earlier:
        then, version = _by_argument(earlier.settings), earlier.dataset_version
        if version != RECIPE_VERSION:
            raise folders.occupied(folder, f"was made by version {version} of the recipes")
        if changed := [argument(name) for name in now if then[name] != now[name]]:
            raise folders.occupied(folder, f"was converted with another {' and '.join(changed)}")
    elif any(f"-{settings_tag(settings)}" not in file for file in Conversion.files_in(folder)):
        names = ", ".join(map(argument, now))
        raise folders.occupied(folder, f"holds part of a conversion with other settings ({names})")
    return earlier


def _by_argument(settings: dict[str, Any]) -> dict[str, Any]:
    recipe, others = settings["recipe"], ("seed", "val", "groups")
    return {"camera": recipe.get("camera"), "views": recipe["views"]} | {
        name: settings[name] for name in others
    }


def _description(source: Any, labels: Source) -> dict[str, Any]:
    return {
        "name": source_name(source),
        "format": labels.format,
        "digest": labels.digest(),
        "photos": len(labels),
        "objects": int(labels.counts.sum()),
        "credit": labels.credit,
    }
