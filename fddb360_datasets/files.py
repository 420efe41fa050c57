"""The rule for writing.

A reader sees the old file or the new one, never a part. A named output is replaced and keeps its
mode. An input, a part of a dataset, or a file of the user's that they did not name, is not.
"""

import glob
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from fddb360_datasets.errors import Fddb360Error, argument

StrPath = str | os.PathLike[str]

# In a folder that a command fills: the size, time and name of each file that it wrote.
RECEIPT = ".fddb360-files"
_DATASET_PARTS = {
    "manifest.json",
    "readme.md",
    "croissant.json",
    ".huggingface.yaml",
    "data",
    ".staging",
    ".lock",
}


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
        final = _resolved(target)
        # A link may lie in one folder and point into another.
        given = Path(target).expanduser()
        spellings = [final, _resolved(given.parent) / given.name]
        if final.exists() and final.is_dir() != folder:
            found, wanted = ("file", "folder") if folder else ("folder", "file")
            raise Fddb360Error(f"{target} is a {found}. Name a {wanted} to write to.")
        if dataset := next(filter(None, map(_dataset_with_part, spellings)), None):
            raise Fddb360Error(f"{target} is part of the dataset {dataset}. Name another output.")
        if final.exists():
            held_by = [final] if folder else [final, *final.parents, *spellings[1].parents]
            for source in (os.path.expanduser(path) for path in inputs if path):  # noqa: PTH111
                if os.path.exists(source) and any(p.samefile(source) for p in held_by):  # noqa: PTH110
                    raise Fddb360Error(
                        f"writing {target} would change the input {source}. Name another output."
                    )
            if not os.access(final, os.W_OK):
                raise Fddb360Error(f"cannot write {target}: it is read-only")
        nearest = next(path for path in [final, *final.parents][not folder :] if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()


def _dataset_with_part(path: Path) -> Path | None:
    for part in [path, *path.parents]:
        manifest = part.parent / "manifest.json"
        if part.name.lower() in _DATASET_PARTS and manifest.is_file():
            with suppress(PermissionError):
                if b'"format": "fddb360"' in manifest.read_bytes():
                    return part.parent
    return None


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
            check_folder(final, map(glob.escape, stamps))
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


def check_folder(folder: StrPath, patterns: Iterable[str] = ("*",), option: str = "out") -> None:
    """Refuse a folder in which the user put or changed a file that matches one of the patterns.

    The patterns are `fnmatch`'s, for paths relative to the folder.
    """
    final, patterns = _resolved(folder), list(patterns)
    receipt = final / RECEIPT
    written = set(receipt.read_bytes().splitlines()) if receipt.is_file() else set()
    stamps = _stamps(final)
    if not written and _is_listed_export(final, stamps):
        return
    for name, stamp in stamps.items():
        if stamp not in written and any(fnmatch(name, pattern) for pattern in patterns):
            raise Fddb360Error(
                f"{final / name} would be lost: this command did not write it, or it was changed "
                f"since. Move it away, or give {argument(option)} a new folder."
            )


def _is_listed_export(folder: Path, stamps: dict[str, bytes]) -> bool:
    """Whether export.json has the hash of every other file's stamp, as release 1.0.0 stores it."""
    record = "export.json"
    if record not in stamps:
        return False
    files = [(f"/{name}", *map(int, stamps[name].split()[:2])) for name in stamps.keys() - {record}]
    listing = hashlib.sha256(ascii(sorted(files)).encode()).hexdigest()
    return listing.encode() in (folder / record).read_bytes()


def _stamps(folder: Path) -> dict[str, bytes]:
    """Relative path -> its line in a receipt, for every file under a folder."""
    stamps, pending = {}, [""] if folder.is_dir() else []
    while pending:
        prefix = pending.pop()
        for entry in os.scandir(folder / prefix):
            name = prefix + entry.name
            if entry.is_dir(follow_symlinks=False):
                pending.append(f"{name}/")
            elif name != RECEIPT:
                stat = entry.stat(follow_symlinks=False)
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
    """A hidden folder on the same file system, which only its owner can enter."""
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
    given = Path(target).expanduser()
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
