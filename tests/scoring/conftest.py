from functools import partial

import pytest

from fddb360_datasets import evaluate
from fddb360_datasets.scoring.dataset import dataset_truth
from tests.scoring.samples import detect


@pytest.fixture
def truth(demo_dataset):
    return dataset_truth(demo_dataset)


@pytest.fixture
def detections(truth):
    return detect(truth)


@pytest.fixture
def score(demo_dataset):
    return partial(evaluate, dataset=demo_dataset)
