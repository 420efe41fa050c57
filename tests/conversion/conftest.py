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
