"""A build loses nothing of its owner's, and asks for no more access than it needs."""

import shutil
import sys
import warnings
from pathlib import Path

import pytest

from fddb360_datasets import Fddb360Error, build
from fddb360_datasets.pipeline.verifying import verify
from tests.support import contents, fddb360, refusal

CARD = Path("out/README.md")


@pytest.fixture
def add(demo_source):
    def add(*folds, **options):
        return build(demo_source, "out", folds=folds, custom=True, **options)

    add(1)
    return add


def reworded(text):
    text = text.replace("license: unknown", "license: cc-by-4.0").replace("## Usage", "## Emploi")
    return text.replace("## Recipe", "Made in Århus.\n\n## Recipe") + "\nMy own words.\n"


@pytest.mark.parametrize("change", [{}, {"seed": 3}], ids=["a fold", "a seed"])
@pytest.mark.parametrize("saved", [{}, {"newline": "\r\n", "encoding": "utf-8-sig"}])
def test_a_card_keeps_its_owners_words_and_gets_the_new_figures(change, saved, add, demo_source):
    CARD.write_text(reworded(CARD.read_text("utf-8")), **{"encoding": "utf-8"} | saved)
    with warnings.catch_warnings(action="error", category=UserWarning):
        add(2, **change)
    fresh = build(demo_source, "fresh", folds=[1, 2], custom=True, **change).folder / CARD.name
    assert CARD.read_text("utf-8") == reworded(fresh.read_text("utf-8"))
    verify("out")


def test_a_card_written_anew_is_kept_under_a_header(add):
    CARD.write_text("# Our faces\n\nTwelve images.\n")
    with pytest.warns(UserWarning, match="figures may be old"):
        add(2)
    assert CARD.read_text("utf-8").endswith("---\n\n# Our faces\n\nTwelve images.\n")
    verify("out")


def test_a_byte_order_mark_fails_verification_and_is_removed(add):
    text = reworded(CARD.read_text("utf-8"))
    CARD.write_text(text, "utf-8-sig")
    with pytest.raises(Fddb360Error, match="byte-order mark"):
        verify("out")
    add(1)
    assert CARD.read_bytes() == text.encode()


def test_a_card_in_another_encoding_is_left_alone(add):
    CARD.write_text(CARD.read_text("utf-8"), "utf-16")
    before = contents(Path("out"))
    with pytest.raises(Fddb360Error, match="Save it as UTF-8"):
        add(2)
    assert contents(Path("out")) == before


@pytest.mark.parametrize("name", ["README.md", "manifest.json", "croissant.json"])
def test_a_project_with_a_copied_fold_is_refused(name, add, demo_source):
    shutil.copytree("out/data", "project/data")
    Path("project", name).write_text('{"mine": true}')
    before = contents(Path("project"))
    with pytest.raises(Fddb360Error, match=f"not a dataset's, such as {name}. Give out="):
        build(demo_source, "project", custom=True)
    assert contents(Path("project")) == before


def test_a_dataset_is_not_built_inside_anothers_data(add, demo_source):
    with pytest.raises(Fddb360Error, match="part of the dataset"):
        build(demo_source, "out/data/inner", custom=True)


def test_a_dataset_keeps_its_seed_unless_another_is_named(add, demo_source):
    first = add(1, seed=1).manifest.folds[1]
    assert fddb360("build", "--source", demo_source, "--custom", "--out", "out", "--folds", 2) == 0
    assert verify("out").manifest.folds[1] == first
    assert add(1, seed=0).manifest.seed == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes")
def test_a_private_dataset_stays_private_and_its_lock_is_shared(add):
    for name in contents(Path("out")):
        Path("out", name).chmod(0o600)
    add(2)
    assert {Path("out", name).stat().st_mode & 0o777 for name in contents(Path("out"))} == {0o600}
    assert Path("out/.lock").stat().st_mode & 0o777 == 0o666


def test_a_dataset_that_cannot_be_locked_is_only_read(add, demo_source, capsys):
    Path("out/.lock").unlink()
    Path("out/.lock").mkdir()  # which not even root can open for writing
    Path("out/.huggingface.yaml").unlink()  # as in a dataset built by 1.0.0
    before = contents(Path("out"))
    assert list(add(1).manifest.folds) == [1]
    args = ["build", "--source", demo_source, "--custom", "--out", "out", "--folds", 2]
    assert "read-only" in refusal(capsys, *args)
    assert contents(Path("out")) == before
