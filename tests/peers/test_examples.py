"""The manual's pages whose examples import a peer."""

import re

import pytest

from tests.test_docs import examples, run_example

PEER = re.compile(r"^(from|import) (albumentations|torchvision|ultralytics)\b", re.MULTILINE)
PAGES = [page for page in examples() if not page.marks and PEER.search(page.values[0])]


def test_some_page_has_one():
    assert PAGES


@pytest.mark.parametrize("script", PAGES)
def test_the_examples_run(script, awkward_dataset, monkeypatch):
    run_example(script, awkward_dataset, monkeypatch)
