"""Listing the files in folders and archives. Nothing is ever unpacked under its own name."""

import lzma
import os
import posixpath
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error

# Archives that are opened when they lie in a folder or in another archive.
_INNER_ARCHIVE = re.compile(
    r"(^|/)(?!\.)([^/]*(fddb|originalpics)[^/]*|archive)\.(tar|tar\.gz|tgz|zip)$", re.IGNORECASE
)
# zipfile raises RuntimeError for a password, and its subclass for an unknown compression.
# gzip and bz2 raise an OSError with no number.
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)

_UNPACK_IT = "Unpack it yourself, and give the folder."

Wanted = Callable[[str], bool]


@dataclass(frozen=True, slots=True)
class File:
    """A file of a source, which may have been copied out of an archive."""

    name: str  # its path with forward slashes, under any prefix
    where: str  # the file as its owner knows it, for messages
    path: Path  # where its bytes are now
    container: Path  # the folder or archive in which it was found

    def read_list(self) -> bytes:
        """The bytes of a fold list."""
        _check_list_size(self.where, self.path.stat().st_size)
        return self.path.read_bytes()


class _Member(NamedTuple):
    name: str  # empty for anything but a file
    size: int
    position: int  # rises through the archive; a link has that of its target
    open: Callable[[], IO[bytes] | None]


def files_in(place: Path, where: str, wanted: Wanted, scratch: Path) -> Iterator[File]:
    """Yield the wanted files of a folder or an archive, then those of the FDDB archives in it."""

    def wanted_or_archive(name: str) -> bool:
        return wanted(name) or bool(_INNER_ARCHIVE.search(name))

    if place.is_dir():
        files = _in_folder(place, wanted_or_archive)
    elif wanted(place.as_posix()):
        files = iter([File(place.absolute().as_posix(), where, place, place)])
    else:
        files = files_in_archive(place, where, wanted_or_archive, scratch)
    archives = []
    for file in files:
        if wanted(file.name):
            yield file
        else:
            archives.append(file)
    for archive in archives:
        yield from files_in_archive(archive.path, archive.where, wanted, scratch)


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
                yield File(path.as_posix(), str(path), path, folder)


def files_in_archive(archive: Path, where: str, wanted: Wanted, scratch: Path) -> Iterator[File]:
    """Yield an archive's wanted members, copied into `scratch`. No other member is taken out."""
    total = 0
    copies: dict[int, Path] = {}
    try:
        for count, member in enumerate(_members(archive, where), 1):
            total += member.size
            _check_count(where, count)
            if total > limits.ARCHIVE_BYTES:
                raise Fddb360Error(
                    f"{where} unpacks to more than the limit of {limits.ARCHIVE_BYTES:,} bytes",
                    _UNPACK_IT,
                )
            name = posixpath.normpath(member.name.replace("\\", "/"))
            if not wanted(name):
                continue
            if name.lower().endswith(".txt"):
                _check_list_size(f"{name} in {where}", member.size)
            if member.position not in copies and (content := member.open()):
                with content, tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
                    shutil.copyfileobj(content, copy)
                copies[member.position] = Path(copy.name)
            yield File(name, f"{name} in {where}", copies[member.position], archive)
    except Fddb360Error:
        raise
    except UnicodeDecodeError as error:
        raise Fddb360Error(f"{where} has file names that are not UTF-8", _UNPACK_IT) from error
    except _DAMAGE as error:
        if getattr(error, "errno", None):
            raise Fddb360Error(
                f"cannot unpack {where} into {scratch}: {error}",
                "If that disk is full, make room, or set TMPDIR to a folder on another.",
            ) from error
        raise Fddb360Error(f"{where} is cut short or damaged ({error})", "Get it again.") from error


def _members(archive: Path, where: str) -> Iterator[_Member]:
    if tarfile.is_tarfile(archive):
        # With `ignore_zeros`, joined archives are read whole, up to the last checksum.
        with tarfile.open(archive, ignore_zeros=True) as tar:
            yield from _tar_members(tar)
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive, metadata_encoding="utf-8") as zipped:
            for number, info in enumerate(zipped.infolist()):
                name = "" if info.is_dir() else info.filename
                yield _Member(name, info.file_size, number, partial(zipped.open, info))
    else:
        raise Fddb360Error(
            f"{where} is cut short or damaged, or is no tar or zip archive but something else, "
            "such as an HTML page",
            "Get the archive again.",
        )


def _tar_members(tar: tarfile.TarFile) -> Iterator[_Member]:
    """Yield the files, then the links to them, each in stored order: seeking back is slow."""
    files, links = {}, {}
    for info in tar:
        name = posixpath.normpath(info.name)
        member = _Member(name, info.size, info.offset, partial(tar.extractfile, info))
        if info.isfile():
            files[name] = member
        elif info.islnk() or info.issym():
            start = posixpath.dirname(name) if info.issym() else ""
            links[name] = posixpath.normpath(posixpath.join(start, info.linkname))
        yield member if info.isfile() else member._replace(name="")
    linked = [files[to]._replace(name=name) for name, to in links.items() if to in files]
    yield from sorted(linked, key=lambda member: member.position)


def _check_list_size(where: str, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise Fddb360Error(
            f"{where} has {size:,} bytes; the limit is {limits.FILE_BYTES:,}",
            "Check that it is a fold list.",
        )


def _check_count(where: str, count: int) -> None:
    if count > limits.ARCHIVE_MEMBERS:
        raise Fddb360Error(
            f"{where} holds more than the limit of {limits.ARCHIVE_MEMBERS:,} files",
            "Give the folder that holds FDDB alone.",
        )
