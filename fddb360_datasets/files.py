"""Writing files and folders so that a reader sees the old one or the new one, never a part."""

import glob
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fddb360_datasets.errors import Fddb360Error

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(target: StrPath, *, whole_folder: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `target`; it takes the target's place if the block succeeds.

    The block makes a file or a folder there. A folder that holds files is replaced only if
    `whole_folder` is set.
    """
    final = Path(target).expanduser().resolve()
    if final.exists() and not (final.is_file() or final.is_dir()):
        raise Fddb360Error(f"cannot write {target}: it is a device or a pipe, not a file")
    draft, replaced = _draft_of(final), _draft_of(final)
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if whole_folder and final.is_dir():
            final.rename(replaced)
        draft.replace(final)
    except OSError as error:
        raise Fddb360Error(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        if replaced.exists() and not final.exists():
            replaced.rename(final)
        _remove(draft)
        _remove(replaced)


def discard_drafts(target: Path) -> None:
    """Remove what killed writers left beside `target`."""
    for draft in list(target.parent.glob(f".{glob.escape(target.name)}.????????.partial*")):
        # Renamed first: a writer that is still alive must fail, not go on with half its files.
        with suppress(OSError):
            _remove(draft.rename(_draft_of(target)))


def _draft_of(final: Path) -> Path:
    return final.parent / f".{final.name}.{os.urandom(4).hex()}.partial{final.suffix}"


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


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
