"""Paths, and the rule for writing.

A reader sees the old file or the new one, never a part. A named output is replaced and keeps its
mode. An input, a part of a dataset, or a file of the user's that they did not name, is not.

Each folder that we fill holds a receipt. It marks the folder as ours, and it lists the size, time
and name of each file that we may replace there.
"""

import glob
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR
from typing import Any

from fddb360_datasets.errors import Fddb360Error, argument

StrPath = str | os.PathLike[str]

RECEIPT = ".fddb360-files"
_ADDRESS = re.compile(r"[A-Za-z][\w+.-]+:(/|:\w)")  # `Path` makes `s3:/a` of `s3://a`
_DATASET_PARTS = {
    "manifest.json",
    "readme.md",
    "croissant.json",
    ".huggingface.yaml",
    "data",
    ".staging",
    ".lock",
}


def is_address(path: StrPath) -> bool:
    """Whether it names a place such as `s3://bucket/set`, and not a local path."""
    return bool(getattr(path, "protocol", "") or _ADDRESS.match(str(path)))


def local_path(path: StrPath) -> Path:
    """The path with `~` expanded. An address is refused."""
    if is_address(path):
        raise Fddb360Error(f"{path} is an address", "Only a local path can be used here.")
    return Path(path).expanduser()


def located(path: StrPath) -> Path:
    """An absolute `Path`. For an address it is a `UPath`, which has the same methods."""
    if not is_address(path):
        return Path(os.path.abspath(local_path(path)))  # noqa: PTH100, as `resolve` follows links
    from upath import UPath

    try:
        remote: Any = UPath(path)
        remote.fs  # noqa: B018, imports the file system's package
    except (ImportError, ValueError) as error:
        raise Fddb360Error(f"cannot open {path}: {error}") from None
    return remote


def claim(folder: Path) -> None:
    """Make a folder, local or not, and mark it as ours before anything else is written there."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / RECEIPT).exists():
        (folder / RECEIPT).write_bytes(b"")


def is_ours(folder: Path) -> bool:
    """Whether this package filled the folder, or began to."""
    return (folder / RECEIPT).is_file() or is_dataset(folder)


def is_dataset(folder: Path) -> bool:
    """Whether the folder's manifest names our format. A dataset's copy may lack the receipt."""
    manifest = folder / "manifest.json"
    try:
        return manifest.is_file() and b'"format": "fddb360"' in manifest.read_bytes()
    except PermissionError:
        return False


def check_output(
    target: StrPath, inputs: Iterable[StrPath | None] = (), *, folder: bool = False
) -> None:
    """Refuse, before any work, an output that is an input, part of a dataset, or unwritable.

    Args:
        target: The file that will be written, or the folder if `folder` is set.
        inputs: What the command reads. A folder stands for every file that it holds now.
            Entries that name nothing on the disk are skipped. Datasets need not be listed.
        folder: Whether the output is a folder.
    """
    with _writing(target):
        final, given = _resolved(target), local_path(target)
        link = _resolved(given.parent) / given.name  # it may lie in another folder than `final`
        if final.exists() and final.is_dir() != folder:
            found, wanted = ("file", "folder") if folder else ("folder", "file")
            raise Fddb360Error(f"{target} is a {found}", f"Name a {wanted} to write to.")
        for part in (final, *final.parents, link, *link.parents):
            if part.name.lower() in _DATASET_PARTS and is_dataset(part.parent):
                raise Fddb360Error(
                    f"{target} is part of the dataset {part.parent}", "Name another output."
                )
        if final.exists():
            holders = [final] if folder else [final, *final.parents, *link.parents]
            _refuse_inputs(target, holders, inputs)
            if not os.access(final, os.W_OK):
                raise Fddb360Error(f"cannot write {target}: it is read-only")
        folders = [final, *final.parents] if folder else final.parents
        tempfile.TemporaryFile(dir=next(filter(Path.exists, folders))).close()


def _refuse_inputs(target: StrPath, holders: list[Path], inputs: Iterable[StrPath | None]) -> None:
    """Refuse an output if it, or one of the folders that hold it, is an input."""
    stats = [holder.stat() for holder in holders]
    for source in filter(None, inputs):
        try:
            stat = Path(source).expanduser().stat()
        except OSError:
            continue
        if any(os.path.samestat(stat, each) for each in stats):
            raise Fddb360Error(
                f"writing {target} would change the input {source}", "Name another output."
            )


@contextmanager
def replacing(target: StrPath, *, whole_folder: bool = False) -> Iterator[Path]:
    """Yield a private path for a file or a folder. It takes `target`'s place if the block succeeds.

    It gets the mode and group of what it replaces. A folder that holds files is replaced only if
    `whole_folder` is set.
    """
    with _writing(target):
        final = _resolved(target)
        with _drafts_beside(final) as drafts:
            draft, old = drafts / final.name, drafts / f"{final.name}.old"
            yield draft
            copy_access(final, draft)
            try:
                if whole_folder and final.is_dir():
                    final.rename(old)
                draft.replace(final)
            finally:
                if old.exists() and not final.exists():
                    old.rename(final)


@contextmanager
def filling(folder: StrPath) -> Iterator[Path]:
    """Yield an empty private folder. If the block succeeds, its files move into `folder`.

    They replace only files that an earlier call wrote and nobody changed since. If any other file
    is in the way, nothing moves. The rest of `folder` stays.
    """
    with _writing(folder):
        final = _resolved(folder)
        with _drafts_beside(final / RECEIPT) as draft:
            yield draft
            stamps = _stamps(draft)
            check_folder(final, stamps)
            _add_to_receipt(final, stamps)
            for name in stamps:
                (final / name).parent.mkdir(parents=True, exist_ok=True)
                copy_access(final / name, draft / name)
                (draft / name).replace(final / name)


@contextmanager
def refilling(folder: StrPath) -> Iterator[Path]:
    """As `filling`, but the new folder replaces the old one whole, in one step.

    So it is refused, before the block and after it, if the user put or changed any file there.
    """
    check_folder(folder)
    with _writing(folder):
        final = _resolved(folder)
        discard_drafts(final)
        with replacing(final, whole_folder=True) as draft:
            draft.mkdir()
            yield draft
            stamps = _stamps(draft)
            _add_to_receipt(draft, stamps)
            if final.exists():
                for name in stamps:
                    copy_access(f"{final}/{name}", f"{draft}/{name}")
            check_folder(folder)


def check_folder(folder: StrPath, names: Iterable[str] | None = None, option: str = "out") -> None:
    """Refuse a folder in which the user put or changed a file that would be replaced.

    Args:
        folder: The folder to write in.
        names: The files and folders in it that will be written; by default all.
        option: The argument that named the folder, for the message.
    """
    final = _resolved(folder)
    receipt = final / RECEIPT
    written = set(receipt.read_bytes().splitlines()) if receipt.is_file() else set()
    for name, stamp in _stamps(final, names).items():
        if stamp not in written:
            raise Fddb360Error(
                f"{final / name} would be lost: this command did not write it, or it has changed",
                f"Move it away, or give {argument(option)} a new folder.",
            )


def _stamps(folder: Path, names: Iterable[str] | None = None) -> dict[str, bytes]:
    """Each file's line for a receipt, by its relative path, at or under these names."""
    if not folder.is_dir():
        return {}
    stamps, pending = {}, os.listdir(folder) if names is None else list(names)  # noqa: PTH208
    while pending:
        name = pending.pop()
        try:
            stat = os.lstat(f"{folder}/{name}")
        except (FileNotFoundError, NotADirectoryError):
            continue
        if S_ISDIR(stat.st_mode):
            pending += (f"{name}/{entry.name}" for entry in os.scandir(folder / name))
        elif name != RECEIPT:
            stamps[name] = f"{stat.st_size} {stat.st_mtime_ns} {name!a}".encode()
    return stamps


def _add_to_receipt(folder: Path, stamps: dict[str, bytes]) -> None:
    with (folder / RECEIPT).open("ab") as receipt:
        receipt.writelines(stamp + b"\n" for stamp in stamps.values())


def discard_drafts(target: Path) -> None:
    """Remove what killed writers left beside `target`."""
    for drafts in list(target.parent.glob(f".{glob.escape(target.name)}.????????.partial")):
        # Renamed first: a writer that is still alive must fail, not go on with half its files.
        with suppress(OSError), _drafts_beside(target) as doomed:
            drafts.rename(doomed / drafts.name)


@contextmanager
def _drafts_beside(final: Path) -> Iterator[Path]:
    """Yield a hidden folder beside `final`, which only its owner can enter."""
    final.parent.mkdir(parents=True, exist_ok=True)
    drafts = tempfile.mkdtemp(".partial", f".{final.name}.", final.parent)
    try:
        yield Path(drafts)
    finally:
        shutil.rmtree(drafts, ignore_errors=True)


def copy_access(old: StrPath, new: StrPath) -> None:
    """Give `new` the mode and group of `old`, if that exists."""
    try:
        stat = os.stat(old)  # noqa: PTH116
    except FileNotFoundError:
        return
    with suppress(PermissionError, AttributeError):  # not our group, or Windows
        os.chown(new, -1, stat.st_gid)
    with suppress(PermissionError):  # a file system without modes
        os.chmod(new, stat.st_mode & 0o7777)  # noqa: PTH101


def _resolved(target: StrPath) -> Path:
    given = local_path(target)
    if given.exists() and not (given.is_file() or given.is_dir()):
        raise Fddb360Error(f"cannot write {target}: it is a device or a pipe, not a file")
    return given.resolve()


@contextmanager
def _writing(target: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Fddb360Error(f"cannot write {target}: {error.strerror or error}") from error


def write_text(target: StrPath, text: str) -> None:
    """Replace `target` with UTF-8 text, with the same bytes on every platform."""
    with replacing(target) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def write_new(path: str, data: bytes) -> None:
    """Write one of many small files. `Path` objects and buffers would cost as much again."""
    with open(path, "xb", buffering=0) as file:  # noqa: PTH123
        while data:
            data = data[file.write(data) :]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
