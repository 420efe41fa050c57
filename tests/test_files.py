"""The rule for writing."""

import os
import shutil
from functools import partial
from pathlib import Path

import pytest

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import (
    check_output,
    claim,
    filling,
    is_ours,
    located,
    refilling,
    replacing,
    write_text,
)
from tests.support import contents

posix = pytest.mark.skipif(os.name != "posix", reason="needs modes and links")


@posix
@pytest.mark.parametrize("out", ["in/a.py", "in/../in/a.py", "soft", "hard", "through/a.py"])
@pytest.mark.parametrize("source", ["in/a.py", "soft"])
def test_an_input_is_refused_under_any_spelling(out, source):
    write_text("in/a.py", "mine")
    Path("soft").symlink_to("in/a.py")
    Path("through").symlink_to("in")
    Path("hard").hardlink_to("in/a.py")
    with pytest.raises(Fddb360Error, match="would change the input"):
        check_output(out, [None, "http://127.0.0.1:9/a.tar", source])
    check_output("in/b.py", [source])


def test_an_input_folder_protects_the_files_that_it_holds():
    write_text("source/photos/a.jpg", "photo")
    check_output("source/sheet.png", ["source"])
    with pytest.raises(Fddb360Error, match="would change the input source"):
        check_output("source/photos/a.jpg", ["source"])


@pytest.mark.parametrize("part", ["manifest.json", "README.md", "croissant.json", "data/new.txt"])
def test_a_part_of_any_dataset_is_refused(part):
    shutil.copytree(Path(__file__).parent / "store/format_1", "ds")
    with pytest.raises(Fddb360Error, match="part of the dataset"):
        check_output(f"ds/{part}")
    check_output("ds/run.txt")
    write_text("project/manifest.json", "{}")
    check_output(f"project/{part}")


@pytest.mark.parametrize(
    ("out", "folder", "cause"),
    [(".", False, "is a folder"), ("a", True, "is a file"), ("a/b", False, "cannot write a/b")],
)
def test_an_unwritable_output_is_refused(out, folder, cause):
    write_text("a", "")
    with pytest.raises(Fddb360Error, match=cause):
        check_output(out, folder=folder)


@posix
def test_a_replaced_file_keeps_its_mode_and_its_draft_is_private():
    write_text("a", "old")
    Path("a").chmod(0o600)
    with replacing("a") as draft:
        draft.write_text("new")
        assert draft.parent.stat().st_mode & 0o077 == 0
    assert (Path("a").read_text(), Path("a").stat().st_mode & 0o777) == ("new", 0o600)
    assert [path.name for path in Path().iterdir()] == ["a"]


def fill(way, text):
    with way("out") as draft:
        write_text(draft / "part/a[1].txt", text)
        write_text(draft / "b.txt", text)


@posix
@pytest.mark.parametrize("way", [filling, refilling])
def test_a_folder_is_filled_again_and_keeps_its_modes(way):
    fill(way, "old")
    Path("out").chmod(0o700)
    Path("out/b.txt").chmod(0o600)
    fill(way, "new")
    assert Path("out/part/a[1].txt").read_text() == "new"
    assert [Path(p).stat().st_mode & 0o777 for p in ("out", "out/b.txt")] == [0o700, 0o600]


@pytest.mark.parametrize("way", [filling, refilling])
@pytest.mark.parametrize("earlier", [True, False])
def test_a_file_that_the_user_put_or_changed_is_never_replaced(way, earlier):
    if earlier:
        fill(way, "old")
    write_text("out/part/a[1].txt", "the user's")
    before = contents(Path())
    with pytest.raises(Fddb360Error, match=r"a\[1\].txt would be lost"):
        fill(way, "new")
    assert contents(Path()) == before


def test_filling_leaves_other_files_alone():
    write_text("out/notes.txt", "mine")
    fill(filling, "new")
    assert Path("out/notes.txt").read_text() == "mine"


def test_a_file_saved_while_a_folder_is_made_again_is_kept():
    fill(refilling, "old")
    with pytest.raises(Fddb360Error, match="would be lost"), refilling("out"):
        write_text("out/part/notes.txt", "mine")
    assert Path("out/part/notes.txt").read_text() == "mine"


def test_a_folder_is_ours_once_it_is_filled_or_claimed_or_holds_a_dataset():
    write_text("theirs/manifest.json", '{"format": "other"}')
    fill(filling, "new")
    claim(Path("claimed"))
    claim(remote := located("memory://files/claimed"))
    released = Path(__file__).parent / "store/format_1"
    assert all(map(is_ours, [Path("out"), Path("claimed"), remote, released]))
    assert not any(map(is_ours, [Path("theirs"), Path("absent"), remote.parent]))


@pytest.mark.parametrize("out", ["s3://bucket/a", Path("s3://bucket/a"), "zip::file://a.zip"])
@pytest.mark.parametrize("write", [check_output, partial(write_text, text="")])
def test_an_address_is_never_taken_for_a_local_folder(out, write):
    with pytest.raises(Fddb360Error, match="is an address"):
        write(out)
    assert not any(Path().iterdir())
