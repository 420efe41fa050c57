"""The plan of a conversion: each shard's photos and labels.

A large plan goes into a file in the user's cache. So the client does not hold the labels while the
workers run, and a run that goes on does not read and check them again.
"""

import hashlib
import os
import pickle
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
import platformdirs

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import discard_drafts, replacing
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.recipes.recipe import Recipe
from fddb360_datasets.store.conversion import RECIPE_VERSION, Conversion
from fddb360_datasets.store.reading import WITH_BUCKETS
from fddb360_datasets.store.records import short_hash

# A split has about 32 shards, so that workers and loaders can share it, within these bounds on
# a shard's photos × views. With the paper's lens a photo gives some 40 times as many images.
SHARD_SIZES = {"camera": (64, 2048), "paper": (16, 256)}
USUAL_SHARDS = 32
MOST_SHARDS = 4096  # beyond this the shards grow: the Hub takes 10,000 files in a folder

_LOGS = (".log", ".out", ".err")  # they grow beside a source, and hold no labels


class Plan(NamedTuple):
    """A manifest with no shards yet, and the portion of the source for each; they come once."""

    manifest: Conversion
    portions: Iterable[Source]


def portions_of(source: Source, manifest: Conversion) -> Iterator[Source]:
    """Divide a source among shards. The division does not depend on who will make them."""
    recipe = Recipe.from_dict(manifest.recipe)
    least, most = SHARD_SIZES[manifest.recipe["name"]]
    for places in source.splits.values():
        work = len(places) * recipe.views
        size = max(min(max(work // USUAL_SHARDS, least), most), -(-work // MOST_SHARDS))
        photos = recipe.group_size * -(-size // recipe.views // recipe.group_size)
        yield from map(source.subset, np.array_split(places, -(-len(places) // photos)))


class PlanFile:
    """Where the plan of one command waits until its dataset is finished.

    It is a ZIP file of pickles. Loading those can run code, so it is never in a shared folder.

    Args:
        out: The dataset's folder.
        arguments: The command's other arguments that decide the plan, as JSON data.
    """

    def __init__(self, out: Path, arguments: object) -> None:
        name = short_hash([version("fddb360-datasets"), RECIPE_VERSION, str(out), arguments])
        self.path = platformdirs.user_cache_path("fddb360", False) / "plans" / f"{name}.zip"
        self.out = out

    def write(self, plan: Plan, inputs: list[Path], began: float) -> Plan | None:
        """Keep a plan that was made from these folders, from the time `began` on, and open it.

        Nothing is kept if they changed meanwhile, or if the cache is full or read-only.
        """
        with suppress(OSError, Fddb360Error):
            if stamp := self._stamp(inputs, changed_before=began):
                discard_drafts(self.path)
                with replacing(self.path) as draft, ZipFile(draft, "w") as archive:
                    archive.writestr("head", pickle.dumps((plan.manifest, inputs, stamp)))
                    for number, portion in enumerate(plan.portions):
                        archive.writestr(str(number), pickle.dumps(portion))
                return Plan(plan.manifest, _portions_in(ZipFile(self.path)))
        return None

    def read(self) -> Plan | None:
        """The plan, if it is whole and no file that it was made from has changed."""
        with suppress(OSError, BadZipFile):
            archive = ZipFile(self.path)
            if archive.testzip() is None:
                manifest, inputs, stamp = pickle.loads(archive.read("head"))
                if stamp == self._stamp(inputs):
                    return Plan(manifest, _portions_in(archive))
        return None

    def remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()

    def _stamp(self, folders: list[Any], changed_before: float = float("inf")) -> str | None:
        """A hash of the names, lengths and times in the folders, if it can vouch for them."""
        digest = hashlib.sha256()
        for folder in folders:
            if not isinstance(folder, Path) and folder.protocol not in WITH_BUCKETS:
                return None
            # Writing the dataset makes its folder, and perhaps those above it.
            ours = [each.name for each in [self.out, *self.out.parents] if each.parent == folder]
            for name, changed, details in sorted(_listing(folder)):
                if not (name in ours or name.startswith(".") or name.endswith(_LOGS)):
                    if changed > changed_before:
                        return None
                    digest.update(f"{name!a} {details!a}".encode())
        return digest.hexdigest()


def _portions_in(archive: ZipFile) -> Iterator[Source]:
    with archive:
        yield from (pickle.loads(archive.read(name)) for name in archive.namelist()[1:])


def _listing(folder: Any) -> Iterator[tuple[str, float, str]]:
    """Each entry's name, the time of a local file's last change, and what else shows a change."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if not isinstance(folder, Path):
            # These details hold a tag of the content. fsspec has kept them since the labels
            # were read, so a later change outdates the plan.
            for details in folder.fs.ls(folder.path, detail=True):
                yield details["name"].rstrip("/").rpartition("/")[2], 0, str(details)
            return
        for entry in os.scandir(folder):
            if entry.is_file():
                stat = entry.stat()
                changed = max(stat.st_mtime_ns, stat.st_ctime_ns)
                yield entry.name, changed / 1e9, f"{changed} {stat.st_size}"
            else:
                yield entry.name, 0, os.path.realpath(entry)
