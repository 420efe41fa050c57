from html.parser import HTMLParser
from pathlib import Path

import pytest

from fddb360_datasets.scoring.dataset import dataset_truth


class Page(HTMLParser):
    """An HTML file's tags, with their attributes, and its text."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag):
        return [attrs for name, attrs in self.tags if name == tag]

    def addresses(self):
        return [attrs[key] for _, attrs in self.tags for key in ("src", "href") if key in attrs]


@pytest.fixture
def read_page():
    return Page


@pytest.fixture
def truth(demo_dataset):
    return dataset_truth(demo_dataset)
