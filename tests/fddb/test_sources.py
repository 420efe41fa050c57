import bz2
import gzip
import io
import lzma
import os
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fddb360_datasets import Fddb360Error, limits
from fddb360_datasets.fddb.pins import duplicate_photos, photo_pins
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.store.splits import fold_number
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


def test_an_archive_beside_a_whole_copy_is_not_opened(files, demo_source):
    assert read(as_folder(files | {"originalPics.tar.gz": b"cut"})) == read(demo_source)


def test_a_link_that_loops_is_read_once(files, demo_source):
    folder = as_folder(files)
    (folder / "again").symlink_to(folder.resolve(), target_is_directory=True)
    assert read(folder, custom=True) == read(demo_source)


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        (PHOTO, None, "demo/portrait_3.jpg is missing"),
        (PHOTO, lambda data: data[:-100], r"portrait_3.jpg in copy.zip is changed or cut short"),
        (LIST, None, "FDDB-fold-02-ellipseList.txt is missing"),
        (LIST, lambda data: data.replace(b"1.5708", b"1.5709"), "first at demo/portrait_3"),
        (LIST, lambda data: data.split(b"demo/portrait_4")[0], "first at demo/portrait_4"),
        (LIST, lambda data: data.replace(b"\n1\n", b"\n7\n"), r"02-ellipseList.txt in copy.zip:\d"),
    ],
)
def test_anything_but_fddb_is_refused_by_name(files, member, change, message):
    data = files.pop(member)
    with pytest.raises(Fddb360Error, match=f"(?s)not exactly FDDB.*{message}.*custom=True"):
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
    with pytest.raises(Fddb360Error, match=r"originalPics.tar.gz is .* such as an HTML page"):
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
    ("limit", "value"), [("ARCHIVE_BYTES", 100_000), ("ARCHIVE_MEMBERS", 5), ("FILE_BYTES", 10)]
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


ONE = "FDDB-fold-01-ellipseList.txt"
SMALL = {ONE: "é\n0\n".encode(), "é.png": encoded(Image.new("L", (9, 9)))}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({PHOTO: b"<html>"}, "portrait_3.jpg is not a JPEG, PNG"),
        ({PHOTO: encoded(Image.new("I;16", (99, 99)))}, "16 bits"),
        ({"images/demo/portrait_3.jpg": b"x"}, "both .* have these photos"),
        ({LIST: b"demo/absent\n0\n"}, "(?s)source lacks.*demo/absent.jpg"),
        ({LIST: b"demo/portrait_1\n0\n"}, "clashes with demo/portrait_1 in fold 1"),
        ({LIST: b"Demo_portrait_1\n0\n"}, "clashes with demo/portrait_1 in fold 1"),
        ({LIST: b"demo/portrait_3\n1\n30 20 1.5 900 900 1"}, "List.txt:3: .* lies outside"),
        ({LIST: b"demo/portrait_3\n2\n9 8 1 9 9 1\n60 40 90 99 99 1"}, "List.txt:4: .*degrees"),
        ({LIST: b"demo/portrait_3\n1\n.16 .09 1.57 .3 .4 1"}, "List.txt:3: .*from 0 to 1"),
        ({LIST: b"demo/portrait_3\n1\n\n50 40 80 90 0 1"}, "List.txt:4: .*a box"),
        ({LIST: b""}, "has a photo"),
        ({"FDDB-fold-11-ellipseList.txt": b"x\n0\n"}, "numbered 1 to 10"),
    ],
)
def test_a_faulty_custom_source_is_refused(files, changes, message):
    with pytest.raises(Fddb360Error, match=message):
        read(as_folder(files | changes), custom=True)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_an_archive_of_several_streams(compress):
    plain = as_tar(SMALL, "a.tar", "w").read_bytes()
    Path("a.tar.z").write_bytes(compress(plain[:700]) + compress(plain[700:]))
    assert read("a.tar.z", custom=True) == read(as_folder(SMALL), custom=True)


def test_joined_archives_are_read_whole(files, demo_source):
    Path("joined.tgz").write_bytes(b"".join(part.read_bytes() for part in both_archives(files)))
    assert read("joined.tgz") == read(demo_source)


def test_a_wrong_checksum_is_refused():
    data = bytearray(as_tar(SMALL).read_bytes())
    data[-8] ^= 1
    Path("wrong.tar.gz").write_bytes(data)
    with pytest.raises(Fddb360Error, match=r"wrong.tar.gz is cut short or damaged \(CRC"):
        read("wrong.tar.gz", custom=True)


@pytest.mark.parametrize(("kind", "to"), [(tarfile.LNKTYPE, "top/blob"), (tarfile.SYMTYPE, "blob")])
def test_a_link_in_a_tar_is_not_taken_for_a_photo(kind, to):
    archive = as_tar({"top/blob": SMALL["é.png"], f"top/{ONE}": SMALL[ONE]}, "a.tar", "w")
    with tarfile.open(archive, "a") as tar:
        link = tarfile.TarInfo("top/é.png")
        link.type, link.linkname = kind, to
        tar.addfile(link)
    with pytest.raises(Fddb360Error, match="lacks"):
        read(archive, custom=True)


def test_accented_names_in_a_zip_that_does_not_flag_them():
    data = as_zip({ONE: SMALL[ONE], "XX.png": SMALL["é.png"]}).read_bytes()
    Path("unix.zip").write_bytes(data.replace(b"XX.png", "é.png".encode()))
    assert read("unix.zip", custom=True) == read(as_folder(SMALL), custom=True)
    Path("dos.zip").write_bytes(data.replace(b"XX.png", "éé.png".encode("cp850")))
    with pytest.raises(Fddb360Error, match=r"not UTF-8\. Unpack it"):
        read("dos.zip", custom=True)


def test_a_large_file_that_no_list_names_is_passed_over():
    folder = as_folder(SMALL | {"poster.jpg": b""})
    os.truncate(folder / "poster.jpg", 2 * limits.FILE_BYTES)
    assert len(read(folder, custom=True)) == 1


@pytest.mark.slow
@given(data=st.data(), wrap=st.sampled_from([as_zip, as_tar, lambda f: as_tar(f, "a.tar", "w")]))
def test_a_damaged_archive_gives_fddb_or_an_error(data, wrap, files, demo_source):
    archive = wrap(files)
    damaged = bytearray(archive.read_bytes())
    for place in data.draw(st.lists(st.integers(-3000, 3000), min_size=1, max_size=4)):
        damaged[place] = data.draw(st.integers(0, 255))
    archive.write_bytes(damaged)
    with suppress(Fddb360Error):
        assert read(archive) == read(demo_source, custom=True)


@pytest.mark.slow
def test_the_pins_describe_the_real_fddb(real_fddb):
    with open_source(real_fddb, custom=True) as source:
        found = {s.key: (fold_number(s.split), *s.size) for s in source.samples}
        assert sum(len(sample.objects) for sample in source.samples) == 5171
    assert list(found.items()) == [(name, pin[:3]) for name, pin in photo_pins().items()]
    assert [len(names) for names in duplicate_photos()] == [2] * 6
