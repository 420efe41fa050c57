"""Writing files and folders so that a reader sees the old one or the new one, never a part."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fddb360_datasets.errors import Fddb360Error

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(target: StrPath) -> Iterator[Path]:
    """Yield a hidden path beside `target`; it takes the target's place if the block succeeds.

    The block makes a file there, or a folder if `target` is absent.
    """
    final = Path(target).resolve()
    draft = final.with_name(f".{final.stem}.{os.urandom(4).hex()}.partial{final.suffix}")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(final)
    except OSError as error:
        raise Fddb360Error(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        elif draft.exists():
            draft.unlink()


def write_text(target: StrPath, text: str) -> None:
    """Replace `target` with UTF-8 text, with the same bytes on every platform."""
    with replacing(target) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
