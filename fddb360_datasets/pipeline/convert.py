"""Converting any labelled photos to a fisheye dataset."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fddb360_datasets import limits
from fddb360_datasets.checks import checked_seed, checked_workers
from fddb360_datasets.errors import Fddb360Error, argument, counted
from fddb360_datasets.files import StrPath, is_address, located
from fddb360_datasets.formats.labels.photos import BATCH
from fddb360_datasets.formats.labels.reading import read_labels
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.formats.labels.tally import PHOTOS, USED
from fddb360_datasets.geometry.labels import ClassChoice
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.pipeline import folder as folders
from fddb360_datasets.pipeline.converted_shards import (
    ConvertedShard,
    DamagedPhotosError,
    count_fates,
    settings_tag,
    shards_of,
)
from fddb360_datasets.pipeline.planning import Plan, PlanFile, portions_of
from fddb360_datasets.pipeline.privacy import is_place, source_name, without_places
from fddb360_datasets.pipeline.shards import KEPT, make_dataset
from fddb360_datasets.pipeline.splitting import (
    with_chosen_classes,
    with_final_splits,
)
from fddb360_datasets.pipeline.verifying import verify
from fddb360_datasets.pools import Map, on_cluster, on_processes, on_threads
from fddb360_datasets.recipes.recipe import Recipe
from fddb360_datasets.store.conversion import CONVERTED_FORMAT, RECIPE_VERSION, Conversion
from fddb360_datasets.store.reading import Store, home_dataset, reached
from fddb360_datasets.store.records import as_json
from fddb360_datasets.store.splits import GROUP_RULES, checked_share

LARGE_JOB = 1000  # photos × views; a smaller one repays neither processes nor a file for its plan


def convert(
    source: Any,
    out: StrPath,
    *,
    camera: Camera | None = None,
    images: StrPath | None = None,
    class_name: str | Sequence[str] | None = None,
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
        class_name: The class to keep, or a list of them; by default, all. `"NAME=OTHER,..."`
            reads each OTHER as NAME. Photos stay, even with no object left.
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
    recipe, seed, workers = Recipe(camera, views), checked_seed(seed), checked_workers(workers)
    val = None if val is None else checked_share(val)
    if groups is not None and (val is None or groups not in GROUP_RULES):
        raise Fddb360Error(
            f"{argument('groups')} takes image or folder, and needs {argument('val')}"
        )
    ClassChoice(class_name)  # refuses what is malformed
    classes = [class_name] if isinstance(class_name, str | int) else class_name or ()
    settings = {
        "recipe": as_json(recipe.to_dict()),
        "seed": seed,
        "val": val,
        "groups": groups,
        "class_name": sorted(map(str, classes)) or None,
    }
    folder = _checked_folder(out)
    _earlier(folder, settings)  # so that a refusal does not wait for the labels
    places = [located(place) for place in (source, images) if is_place(place)]
    for place in filter(is_address, places):
        reached(place)

    def on_cores(work: Callable[[Any], Any], batches: Any) -> Iterator[Any]:
        """Checking a task's photos costs about as much as converting a twentieth of them."""
        with _local_pool(workers, len(batches) * BATCH // 20, places) as mapped:
            yield from mapped(work, batches)

    plan_file = PlanFile(folder, [list(map(str, places)), box_format, settings])
    with nullcontext() if scheduler is None else on_cluster(scheduler) as cluster:
        plan = plan_file.read() if is_place(source) else None
        if plan is None or (plan.manifest.skipped and not skip_bad):
            reading = {"images": images, "box_format": box_format, "skip_bad": bool(skip_bad)}
            checks: Map = cluster or (on_cores if is_place(source) else map)
            plan = _new_plan(source, reading, settings, checks, plan_file)
        work = plan.manifest.source["photos"] * recipe.views
        pool = nullcontext(cluster) if cluster else _local_pool(workers, work, [folder, *places])
        with pool as mapped:
            store = _make(folder, plan, mapped, bool(skip_bad))
    plan_file.remove()
    return store


def _new_plan(
    given: Any,
    reading: dict[str, Any],
    settings: dict[str, Any],
    mapped: Map,
    plan_file: PlanFile,
) -> Plan:
    """Read and check the source. `mapped` checks the photos, from a list of tasks."""
    began = time.time()
    source = read_labels(given, **reading, map_photos=mapped)
    views, inputs = settings["recipe"]["views"], source.inputs
    if len(source) * views > limits.CONVERTED_VIEWS:
        raise Fddb360Error(
            f"{counted(len(source), 'photo')} in {counted(views, 'view')} pass the limit of "
            f"{limits.CONVERTED_VIEWS:,} in all",
            f"Lower {argument('views')}.",
        )
    skipped = without_places(source.faults, [given, reading["images"], *set(source.folders)])
    source = with_chosen_classes(source, ClassChoice(settings["class_name"]))
    description = _description(given, source)
    source = with_final_splits(source, settings["val"], settings["groups"])
    manifest = Conversion(
        format_version=CONVERTED_FORMAT,
        dataset_version=RECIPE_VERSION,
        **settings,
        date=datetime.now(UTC).date().isoformat(),
        source=description | {"tally": source.tally.to_dict()},
        classes=as_json(asdict(source.classes)),
        skipped=skipped,
        shards=[],
    )
    kept = None
    if inputs and len(source) * views >= LARGE_JOB:
        kept = plan_file.write(Plan(manifest, portions_of(source, manifest)), inputs, began)
    return kept or Plan(manifest, portions_of(source, manifest))


def _local_pool(workers: int, work: int, places: list[Any]) -> AbstractContextManager[Map]:
    """Processes for a large job, since moving labels holds the GIL; threads for a small one."""
    # Other processes cannot see the files on fsspec's `memory://`.
    in_memory = any(getattr(place, "protocol", "") == "memory" for place in places)
    pool = on_threads if workers == 1 or in_memory or work < LARGE_JOB else on_processes
    return pool(workers, 2 * workers)


def _make(folder: Path, plan: Plan, mapped: Map, skip_bad: bool) -> Store:
    manifest, tally = plan.manifest, plan.manifest.tally

    def make_shards() -> Conversion:
        shards, records = shards_of(folder, manifest, plan.portions, skip_bad), []
        total = tally.fates[PHOTOS][USED]
        with tqdm(desc="Converting", total=total, unit="photo", delay=2) as progress:
            for record in mapped(ConvertedShard.run, shards):
                records.append(record)
                progress.update(sum(record.fates[PHOTOS].values()))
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
        cause = f"holds part of a conversion with other settings ({names}), or by another release"
        raise folders.occupied(folder, cause)
    return earlier


def _by_argument(settings: dict[str, Any]) -> dict[str, Any]:
    others = dict(settings)
    recipe = others.pop("recipe")
    return {"camera": recipe.get("camera"), "views": recipe["views"], **others}


def _description(source: Any, labels: Source) -> dict[str, Any]:
    return {
        "name": source_name(source),
        "format": labels.format,
        "digest": labels.digest(),
        "photos": len(labels),
        "objects": int(labels.counts.sum()),
        "credit": labels.credit,
    }
