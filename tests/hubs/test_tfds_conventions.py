"""TFDS's own test of a builder, on the demo dataset."""

import pytest

tfds = pytest.importorskip("tensorflow_datasets")
pytest.importorskip("tensorflow")
pytest.importorskip("apache_beam")
pytestmark = pytest.mark.slow


class TestFolds(tfds.testing.DatasetBuilderTestCase):
    DATASET_CLASS = tfds.builder_cls("fddb360")
    BUILDER_CONFIG_NAMES_TO_TEST = ("default",)
    SPLITS = {f"fold_{fold}": 12 for fold in range(1, 11)}  # noqa: RUF012

    @pytest.fixture(autouse=True)
    def tiny_data(self, local, demo_source):
        type(self).EXAMPLE_DIR = demo_source


class TestCrossValidation(TestFolds):
    BUILDER_CONFIG_NAMES_TO_TEST = ("cv_3",)
    SPLITS = {"train": 96, "test": 24}  # noqa: RUF012
