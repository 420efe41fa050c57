"""The folder where downloads and the default dataset are kept."""

import os
from pathlib import Path

import platformdirs


def default_home() -> Path:
    """`$FDDB360_HOME`, else our folder in the user's cache."""
    home = os.environ.get("FDDB360_HOME") or platformdirs.user_cache_dir("fddb360", False)
    return Path(home).expanduser().resolve()
