import io
import os
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fddb360_datasets import Fddb360Error, limits
from fddb360_datasets.fddb.pins import duplicate_photos, photo_pins
from fddb360_datasets.fddb.source import open_source
from tests.fddb.wrapping import LIST, PHOTO, apart, as_folder, as_tar, as_zip, read

pytestmark = pytest.mark.usefixtures("demo_is_fddb")
either_kind = pytest.mark.parametrize("custom", [False, True], ids=["fddb", "custom"])


def both_archives(files):
    photos, lists = apart(files)
    return [as_tar(photos, "originalPics.tar.gz"), as_tar(lists, "FDDB-folds.tgz")]


def saved_on_windows(files):
    return {
        name.replace("/", "\\"): b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
        if name.endswith(".txt")
        else data
        for name, data in files.items()
    }


COPIES = {
    "folder with accents": lambda f: as_folder(f, "mes données [1]"),
    "tar.gz": as_tar,
    "plain tar, misnamed": lambda f: as_tar(f, "copy.zip", "w"),
    "zip under a prefix": lambda f: as_zip({f"repo-main/data/{k}": v for k, v in f.items()}),
    "zip from Windows": lambda f: as_zip(saved_on_windows(f)),
    "zip from a Mac": lambda f: as_zip(
        f | {f"__MACOSX/{Path(k).parent.as_posix()}/._{Path(k).name}": b"x" for k in f}
    ),
    "extra files": lambda f: as_tar({"README": b"x", "2002/img_1.jpg": b"x"} | f),
    "twice over": lambda f: as_zip(f | {f"backup/{k}": v for k, v in f.items()}),
    "apart": both_archives,
    "folder of archives": lambda f: as_folder({p.name: p.read_bytes() for p in both_archives(f)}),
    "zip of archives": lambda f: as_zip({p.name: p.read_bytes() for p in both_archives(f)}),
}


@either_kind
@pytest.mark.parametrize("wrap", COPIES.values(), ids=COPIES)
def test_any_wrapping_gives_the_same_photos(wrap, files, demo_source, custom):
    assert read(wrap(files), custom) == read(demo_source, custom=True)


def test_the_variable_names_one_place_or_several(files, demo_source, monkeypatch):
    monkeypatch.setenv("FDDB360_SOURCE", os.pathsep.join(map(str, both_archives(files))))
    assert read(None) == read(demo_source)


def test_a_second_source_mends_the_first(files, demo_source):
    places = [as_folder(files | {PHOTO: b"x"}), as_zip({PHOTO: files[PHOTO]})]
    assert read(places) == read(demo_source)


def test_a_link_that_loops_is_read_once(files, demo_source):
    folder = as_folder(files)
    (folder / "again").symlink_to(folder.resolve(), target_is_directory=True)
    assert read(folder, custom=True) == read(demo_source)


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        (PHOTO, None, "1 of its 20 photos missing: demo/portrait_3.jpg"),
        (PHOTO, lambda data: data[:-100], r"portrait_3.jpg in copy.zip is changed or cut short"),
        (LIST, None, "fold lists missing: FDDB-fold-02-ellipseList.txt"),
        (LIST, lambda data: data.replace(b"1.5708", b"1.5709"), "first at demo/portrait_3"),
        (LIST, lambda data: data.split(b"demo/portrait_4")[0], "first at demo/portrait_4"),
        (LIST, lambda data: data.replace(b"\n1\n", b"\n7\n"), r"02-ellipseList.txt in copy.zip:\d"),
    ],
)
def test_anything_but_fddb_is_refused_by_name(files, member, change, message):
    data = files.pop(member)
    with pytest.raises(Fddb360Error, match=f"(?s)not exactly FDDB.*{message}.*--custom"):
        read(as_zip(files | ({member: change(data)} if change else {})))


@either_kind
@pytest.mark.parametrize("wrap", [as_tar, as_zip])
def test_a_cut_archive_is_named(wrap, files, custom):
    archive = wrap(files)
    archive.write_bytes(archive.read_bytes()[:200_000])
    with pytest.raises(Fddb360Error, match=f"{archive} is cut short or damaged"):
        read(archive, custom)


def test_a_page_or_a_missing_path_is_named():
    Path("originalPics.tar.gz").write_text("\n<!DOCTYPE html><title>Not found</title>")
    with pytest.raises(Fddb360Error, match=r"originalPics.tar.gz is not .* but an HTML page"):
        read("originalPics.tar.gz")
    with pytest.raises(Fddb360Error, match="nowhere does not exist"):
        read("nowhere")


def test_members_never_write_under_their_own_names(files, demo_source, tmp_path):
    archive = as_tar({f"{tmp_path.as_posix()}/{k}": v for k, v in files.items()}, "a.tar", "w")
    with tarfile.open(archive, "a") as tar:
        link = tarfile.TarInfo(f"../{PHOTO}")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "target")
        tar.addfile(link)
    assert read(archive, custom=True) == read(demo_source)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("limit", "value"), [("ARCHIVE_BYTES", 100_000), ("ARCHIVE_MEMBERS", 5), ("FILE_BYTES", 1000)]
)
@pytest.mark.parametrize("wrap", [as_tar, as_zip])
def test_limits_on_archives(wrap, limit, value, files, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(Fddb360Error, match=f"limit (of|is) {value:,}"):
        read(wrap(files))


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({PHOTO: b"<html>"}, "portrait_3.jpg is not a JPEG or PNG"),
        ({PHOTO: encoded(Image.new("1", (4097, 10)))}, "4097 × 10 pixels; the limit is 4096"),
        ({PHOTO: encoded(Image.new("I;16", (99, 99)))}, "16 bits"),
        ({"other/demo/portrait_3.jpg": b"x"}, "same name but differ"),
        ({LIST: b"demo/absent\n0\n"}, "(?s)source lacks.*demo/absent.jpg"),
        ({LIST: b"demo/portrait_1\n0\n"}, "clashes with demo/portrait_1 in fold 1"),
        ({LIST: b"Demo_portrait_1\n0\n"}, "clashes with demo/portrait_1 in fold 1"),
        ({LIST: b""}, "has a photo"),
        ({"FDDB-fold-11-ellipseList.txt": b"x\n0\n"}, "numbered 1 to 10"),
    ],
)
def test_a_faulty_custom_source_is_refused(files, changes, message):
    with pytest.raises(Fddb360Error, match=message):
        read(as_folder(files | changes), custom=True)


def test_custom_photos_are_read_as_a_viewer_shows_them(files):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter, clockwise
    turned = encoded(Image.new("L", (40, 30), 99), "JPEG", exif=exif)
    with open_source(as_folder(files | {PHOTO: turned}), custom=True, folds=[2]) as source:
        assert np.array_equal(source.photos[0].pixels(), np.full((40, 30, 3), 99))


@given(data=st.data(), wrap=st.sampled_from([as_zip, as_tar, lambda f: as_tar(f, "a.tar", "w")]))
def test_a_damaged_archive_gives_fddb_or_an_error(data, wrap, files, demo_source):
    archive = wrap(files)
    damaged = bytearray(archive.read_bytes())
    for place in data.draw(st.lists(st.integers(-3000, 3000), min_size=1, max_size=4)):
        damaged[place] = data.draw(st.integers(0, 255))
    archive.write_bytes(damaged)
    with suppress(Fddb360Error):
        assert read(archive) == read(demo_source, custom=True)


def test_the_pins_describe_the_real_fddb(real_fddb):
    with open_source(real_fddb, custom=True) as source:
        found = {p.name: (p.fold, *Image.open(p.path).size) for p in source.photos}
        assert sum(len(photo.ellipses) for photo in source.photos) == 5171
    assert list(found.items()) == [(name, pin[:3]) for name, pin in photo_pins().items()]
    assert [len(names) for names in duplicate_photos()] == [2] * 6
