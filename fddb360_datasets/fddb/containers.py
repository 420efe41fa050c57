"""Listing the files in folders and archives. Nothing is ever unpacked under its own name."""

import lzma
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error

# Archives that are opened when they lie in a folder or in another archive.
_INNER_ARCHIVE = re.compile(
    r"(^|/)(?!\.)([^/]*(fddb|originalpics)[^/]*|archive)\.(tar|tar\.gz|tgz|zip)$", re.IGNORECASE
)
# zipfile raises RuntimeError for a password, and its subclass for an unknown compression.
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
)

Wanted = Callable[[str], bool]
_Member = tuple[str, int, Callable[[], IO[bytes] | None]]  # name, size, how to open it


@dataclass(frozen=True, slots=True)
class File:
    name: str  # its path with forward slashes, under any prefix
    where: str  # the file as its owner knows it, for messages
    path: Path  # where its bytes are now


def files_in(place: Path, where: str, wanted: Wanted, scratch: Path) -> Iterator[File]:
    """The wanted files of a folder or an archive, then those of the FDDB archives in it.

    An archive is read in one pass, and its wanted members are copied into `scratch`.
    """

    def wanted_or_archive(name: str) -> bool:
        return wanted(name) or bool(_INNER_ARCHIVE.search(name))

    if place.is_dir():
        files = _in_folder(place, wanted_or_archive)
    elif wanted(place.as_posix()):
        files = iter([File(place.as_posix(), where, place)])
    else:
        files = _in_archive(place, where, wanted_or_archive, scratch)
    archives = []
    for file in files:
        if wanted(file.name):
            _check_size(file.where, file.path.stat().st_size)
            yield file
        else:
            archives.append(file)
    for archive in archives:
        yield from _in_archive(archive.path, archive.where, wanted, scratch)


def _in_folder(folder: Path, wanted: Wanted) -> Iterator[File]:
    seen, count = set(), 0
    for parent, children, names in os.walk(folder.absolute(), followlinks=True):
        here = Path(parent)
        if (real := here.resolve()) in seen:  # a link back to a folder already read
            children.clear()
            continue
        seen.add(real)
        children.sort()
        count += len(children) + len(names)
        _check_count(str(folder), count)
        for path in (here / name for name in sorted(names)):
            if wanted(path.as_posix()) and path.is_file():
                yield File(path.as_posix(), str(path), path)


def _in_archive(archive: Path, where: str, wanted: Wanted, scratch: Path) -> Iterator[File]:
    total = 0
    try:
        for count, (stored_name, size, open_member) in enumerate(_members(archive, where), 1):
            total += size
            _check_count(where, count)
            if total > limits.ARCHIVE_BYTES:
                raise Fddb360Error(
                    f"{where} unpacks to more than the limit of {limits.ARCHIVE_BYTES:,} bytes. "
                    "Unpack it yourself, and give the folder."
                )
            name = stored_name.replace("\\", "/")
            if not wanted(name):
                continue
            if not _INNER_ARCHIVE.search(name):
                _check_size(f"{name} in {where}", size)
            if member := open_member():
                with member, tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
                    shutil.copyfileobj(member, copy)
                yield File(name, f"{name} in {where}", Path(copy.name))
    except Fddb360Error:
        raise
    except OSError as error:
        raise Fddb360Error(f"cannot unpack {where} into {scratch}: {error}") from error
    except _DAMAGE as error:
        raise Fddb360Error(f"{where} is cut short or damaged ({error}). Get it again.") from error


def _members(archive: Path, where: str) -> Iterable[_Member]:
    with archive.open("rb") as file:
        start = file.read(512)
        file.seek(0)
        if start.startswith(b"PK"):
            with zipfile.ZipFile(file) as zipped:
                for info in zipped.infolist():
                    yield info.filename, info.file_size, partial(zipped.open, info)
        elif start.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ")) or start[257:262] == b"ustar":
            with tarfile.open(fileobj=file, mode="r|*") as tar:
                for member in tar:
                    name = member.name if member.isfile() else ""  # links are never followed
                    yield name, member.size, partial(tar.extractfile, member)
        else:
            kind = "an HTML page" if b"<" in start[:16] else "something else"
            raise Fddb360Error(
                f"{where} is not a tar or zip archive but {kind}. Get the archive itself."
            )


def _check_size(where: str, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise Fddb360Error(f"{where} has {size:,} bytes; the limit is {limits.FILE_BYTES:,}.")


def _check_count(where: str, count: int) -> None:
    if count > limits.ARCHIVE_MEMBERS:
        raise Fddb360Error(
            f"{where} holds more than the limit of {limits.ARCHIVE_MEMBERS:,} files. "
            "Give the folder that holds FDDB alone."
        )
