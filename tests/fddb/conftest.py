import pytest

from fddb360_datasets.fddb import official
from fddb360_datasets.fddb.pins import PhotoPin
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.files import sha256_of
from fddb360_datasets.formats.labels.fddb import ellipse_digest
from fddb360_datasets.store.splits import fold_number
from tests.support import contents


@pytest.fixture
def files(demo_source):
    """The demo source as path -> bytes, for a test to change and wrap."""
    return contents(demo_source)


@pytest.fixture
def demo_is_fddb(demo_source, monkeypatch):
    """Pin the demo source in FDDB's place, so that the checks by content run without FDDB."""
    with open_source(demo_source, custom=True) as source:
        pins = {
            sample.key: PhotoPin(
                fold_number(sample.split),
                *sample.size,
                sha256_of(sample.image.path),
                ellipse_digest(sample.objects.attributes["ellipse"]),
            )
            for sample in source.samples
        }
    monkeypatch.setattr(official, "photo_pins", lambda: pins)
