"""The folder where downloads and the default dataset are kept, which users may share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

if TYPE_CHECKING:
    from filelock import BaseFileLock


def default_home() -> Path:
    """`$FDDB360_HOME`, else our folder in the user's cache."""
    home = os.environ.get("FDDB360_HOME") or platformdirs.user_cache_dir("fddb360", False)
    return Path(home).expanduser().resolve()


def shared_lock(path: Path) -> "BaseFileLock":
    """A lock whose file other users can take in their turn."""
    from filelock import FileLock  # slow to import, and readers need no lock

    return FileLock(path, mode=0o666)
