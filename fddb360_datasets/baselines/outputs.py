"""A check on where a long run will write, made before it starts."""

import tempfile
from pathlib import Path

from fddb360_datasets.errors import Fddb360Error


def check_writable(out: str) -> None:
    path = Path(out).expanduser()
    if path.is_dir():
        raise Fddb360Error(f"--out {out} is a folder. Name a file.")
    try:
        nearest = next(folder for folder in path.resolve().parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise Fddb360Error(f"cannot write {out}: {error.strerror}") from error
