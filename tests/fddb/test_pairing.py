"""Which file a name in a custom list stands for."""

import io
from pathlib import Path

import pytest
from PIL import Image

from fddb360_datasets import Fddb360Error
from fddb360_datasets.fddb.source import open_source
from tests.fddb.wrapping import as_folder, as_zip

LIST = "FDDB-fold-01-ellipseList.txt"
either_wrapping = pytest.mark.parametrize("wrap", [as_folder, as_zip])


def source(names, paths, list_in=""):
    """A list of `names`, and photos that their widths tell apart."""
    files = {list_in + LIST: "".join(f"{name}\n0\n" for name in names).encode()}
    for width, path in enumerate(paths, 10):
        Image.new("RGB", (width, 9)).save(buffer := io.BytesIO(), "PNG")
        files[path] = buffer.getvalue()
    return files


def chosen(places, paths):
    with open_source(places, custom=True) as opened:
        return [paths[sample.size[0] - 10] for sample in opened.samples]


@either_wrapping
@pytest.mark.parametrize(
    ("name", "list_in", "photo", "others"),
    [
        ("a", "", "a.jpg", ["thumbs/a.jpg", "masks/a.png", "a.tif"]),
        ("a", "", "images/a.webp", ["images/small/a.jpg"]),
        ("a.tif", "", "a.tif", ["a.jpg"]),
        ("x/a", "top/FDDB-folds/", "top/originalPics/x/a.BMP", ["top/thumbs/x/a.jpg"]),
        ("[1] a", "lists/", "[1] a.jpg", []),
        ("a", "", "images/a.jpg", ["edited/a.jpg"]),
    ],
)
def test_the_photo_is_told_from_its_namesakes(name, list_in, photo, others, wrap):
    paths = [*others, photo]
    assert chosen(wrap(source([name], paths, list_in)), paths) == [photo]


@either_wrapping
@pytest.mark.parametrize("path", ["thumbs/a.jpg", "images/small/a.jpg", "trip/a.png"])
def test_a_namesake_in_another_folder_is_not_taken_for_the_photo(path, wrap):
    with pytest.raises(Fddb360Error, match=r"lacks:\n  a.jpg\n.*add the folder that has them"):
        chosen(wrap(source(["a"], [path])), [path])


def test_another_folder_never_fills_a_gap_or_wins_a_tie():
    paths = ["a.jpg", "edited/b.jpg"]
    with pytest.raises(Fddb360Error, match=r"lacks:\n  b.jpg\n"):
        chosen(as_folder(source(["a", "b"], paths)), paths)
    paths = ["images/a.jpg", "photos/a.jpg"]
    with pytest.raises(Fddb360Error, match=r"both .*images and .*photos have these photos"):
        chosen(as_zip(source(["a"], paths)), paths)


def test_an_archive_of_photos_alone_may_wrap_them_in_any_folder():
    paths = ["trip-main/day/a.jpg", "trip-main/day/b.jpg"]
    files = source(["day/a", "day/b"], paths)
    places = [as_folder({LIST: files.pop(LIST)}), as_zip(files)]
    assert chosen(places, paths) == paths


def test_any_folder_of_photos_can_be_named_as_a_source():
    paths = ["camera/a.jpg", "thumbs/a.jpg"]
    folder = as_folder(source(["a"], paths))
    assert chosen([folder, folder / "camera"], paths) == ["camera/a.jpg"]
    (folder / LIST).rename(LIST)
    (folder / paths[0]).unlink()
    with pytest.raises(Fddb360Error, match="source lacks"):
        chosen([LIST, folder], paths)


def test_names_that_start_with_a_folder_of_the_sources_name_stay_apart():
    paths = ["a.jpg", "cam1/a.jpg"]
    folder = as_folder(source(["a", "cam1/a"], paths), "cam1")
    assert chosen(folder, paths) == chosen(".", paths) == paths
    Path("cam1/cam1/a.jpg").unlink()
    with pytest.raises(Fddb360Error, match=r"lacks:\n  cam1/a"):
        chosen(folder, paths)
