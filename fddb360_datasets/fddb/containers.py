"""Listing the files in folders and archives. Nothing is ever unpacked under its own name."""

import errno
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
from typing import Any

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error

# Archives that are opened when they lie in a folder or in another archive.
_INNER_ARCHIVE = re.compile(
    r"(^|/)(?!\.)([^/]*(fddb|originalpics)[^/]*|archive)\.(tar|tar\.gz|tgz|zip)$", re.IGNORECASE
)
# zipfile raises RuntimeError for a password, and its subclass for an unknown compression.
# gzip and bz2 raise an OSError with no number, and a zip with a wrong offset gives EINVAL.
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
        if self.path.stat().st_size > limits.FILE_BYTES:
            cause = f"{self.where} is larger than the limit of {limits.FILE_BYTES:,} bytes"
            raise Fddb360Error(cause, "Check that it is a fold list.")
        return self.path.read_bytes()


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
    try:
        for count, (stored_name, size, open_member) in enumerate(_members(archive, where), 1):
            total += size
            _check_count(where, count)
            if total > limits.ARCHIVE_BYTES:
                raise Fddb360Error(
                    f"{where} unpacks to more than the limit of {limits.ARCHIVE_BYTES:,} bytes",
                    _UNPACK_IT,
                )
            name = posixpath.normpath(stored_name.replace("\\", "/"))
            if wanted(name):
                copy = tempfile.NamedTemporaryFile(dir=scratch, delete=False)  # noqa: SIM115
                with copy, open_member() as content:
                    shutil.copyfileobj(content, copy)
                yield File(name, f"{name} in {where}", Path(copy.name), archive)
    except Fddb360Error:
        raise
    except UnicodeDecodeError as error:
        raise Fddb360Error(f"{where} has file names that are not UTF-8", _UNPACK_IT) from error
    except _DAMAGE as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # not damage, but the disk
            raise
        raise Fddb360Error(f"{where} is cut short or damaged ({error})", "Get it again.") from error


def _members(archive: Path, where: str) -> Iterator[tuple[str, int, Callable[[], Any]]]:
    """Yield each member's name, size and opener. Folders and links have no name."""
    if tarfile.is_tarfile(archive):
        # With `ignore_zeros`, joined archives are read whole, up to the last checksum.
        with tarfile.open(archive, ignore_zeros=True) as tar:
            for member in tar:
                name = member.name if member.isfile() else ""
                yield name, member.size, partial(tar.extractfile, member)
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive, metadata_encoding="utf-8") as zipped:
            for info in zipped.infolist():
                name = "" if info.is_dir() else info.filename
                yield name, info.file_size, partial(zipped.open, info)
    else:
        raise Fddb360Error(
            f"{where} is cut short or damaged, or is no tar or zip archive but something else, "
            "such as an HTML page",
            "Get the archive again.",
        )


def _check_count(where: str, count: int) -> None:
    if count > limits.ARCHIVE_MEMBERS:
        raise Fddb360Error(
            f"{where} holds more than the limit of {limits.ARCHIVE_MEMBERS:,} files",
            "Give the folder that holds FDDB alone.",
        )
