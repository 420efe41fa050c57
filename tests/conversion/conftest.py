import shutil
from pathlib import Path

import pytest

from fddb360_datasets import convert
from tests.conversion.sources import CAMERA, make_coco


@pytest.fixture(scope="session")
def coco(made_once):
    return made_once("shapes", lambda folder: make_coco(folder, {"train": 12, "val": 5}))


@pytest.fixture(scope="session")
def converted(coco, made_once):
    return made_once("shapes-converted", lambda out: convert(coco, out, camera=CAMERA))


@pytest.fixture
def copy(converted):
    return shutil.copytree(converted, Path("copy").resolve())


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Plans go to a folder of the test's own."""
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_: cache)
