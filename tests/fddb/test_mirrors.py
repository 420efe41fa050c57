"""With no source named, FDDB comes from the first mirror that has it."""

import errno
import os
from pathlib import Path

import pytest

from fddb360_datasets import Fddb360Error
from fddb360_datasets.fddb import downloads
from fddb360_datasets.fddb.source import is_at_hand, open_source
from tests.fddb import stand_in
from tests.fddb.stand_in import COPY, LISTS, PHOTOS, SECOND_PHOTOS, answer, commit_archive
from tests.fddb.wrapping import PHOTO, apart, as_folder, as_tar, read
from tests.support import refusal

pytestmark = pytest.mark.usefixtures("demo_is_fddb")


@pytest.fixture
def hosts(files, monkeypatch):
    """Dead official hosts and a sound copy. A test may change `hosts.routes`."""
    routes = stand_in.routes(commit_archive(files))
    with stand_in.serving(routes.get) as server:
        server.routes = routes
        monkeypatch.setattr(downloads, "MIRRORS", stand_in.mirrors_at(server.address))
        yield server


@pytest.fixture
def official(files):
    photos, lists = (answer(as_tar(part).read_bytes()) for part in apart(files))
    return {LISTS: lists, PHOTOS: photos, SECOND_PHOTOS: photos}


def kept():
    folder = Path(os.environ["FDDB360_HOME"], "downloads")
    return [path for path in folder.glob("*") if path.suffix != ".lock"]


DEAD = {
    "hangs up": stand_in.hang_up,
    "is silent": stand_in.silence,
    "stalls after a few bytes": answer(b"\x1f\x8b", length=10**6, then_stall=True),
    "sends a web page": stand_in.WEB_PAGE,
    "sends an endless web page": answer(b"<p>" * 10**5, length=None, then_stall=True),
    "asks for a long wait": answer(status=503, **{"Retry-After": 3600}),
    "redirects to a closed port": answer(status=302, Location="http://127.0.0.1:9/"),
}


@pytest.mark.parametrize("dead", DEAD)
def test_each_dead_address_is_asked_once_and_the_copy_is_used(
    dead, hosts, demo_source, monkeypatch, capsys
):
    monkeypatch.setattr(downloads, "PROBE_SECONDS", 0.5)
    hosts.routes |= dict.fromkeys([LISTS, PHOTOS, SECOND_PHOTOS], DEAD[dead])
    assert read(None) == read(demo_source)
    assert sorted(hosts.asked) == sorted([LISTS, PHOTOS, SECOND_PHOTOS, COPY, "/codeload"])
    said = capsys.readouterr().err
    assert "about 540 MB, from Jmanderson1997's public copy" in said
    assert COPY in said


def test_a_kept_copy_costs_no_request(hosts):
    assert not is_at_hand(None)
    first = read(None)
    hosts.asked.clear()
    assert is_at_hand(None)
    assert read(None) == first
    assert hosts.asked == []


@pytest.mark.parametrize("alive", [PHOTOS, SECOND_PHOTOS])
def test_official_addresses_come_before_the_copy(alive, hosts, official, demo_source):
    hosts.routes |= {LISTS: official[LISTS], alive: official[alive]}
    assert read(None) == read(demo_source)
    assert COPY not in hosts.asked


def test_photos_are_not_fetched_from_a_mirror_that_lacks_the_lists(hosts, official):
    hosts.routes[SECOND_PHOTOS] = official[SECOND_PHOTOS]
    read(None)
    assert kept() == [downloads.kept_path(hosts.address + COPY)]


def test_official_photos_that_miss_the_pins_give_way_to_the_copy(
    hosts, official, files, demo_source
):
    changed = as_tar(apart(files | {PHOTO: b"changed"})[0]).read_bytes()
    hosts.routes |= {LISTS: official[LISTS], PHOTOS: answer(changed)}
    assert read(None) == read(demo_source)
    assert not downloads.kept_path(hosts.address + PHOTOS).exists()


def test_only_pinned_files_leave_the_archive(hosts, files):
    with open_source() as source:
        scratch = source.samples[0].image.path.parent
        taken = {path.read_bytes() for path in scratch.iterdir()}
    assert taken == {data for name, data in files.items() if name.endswith((".jpg", "List.txt"))}


def test_if_all_fail_one_message_lists_each_address_with_its_cause(hosts, capsys):
    hosts.routes[COPY] = answer(status=451)
    message = refusal(capsys, "build", "--out", "fddb360").partition("error: ")[2]
    causes = {LISTS: "cannot be reached", PHOTOS: "404", SECOND_PHOTOS: "web page", COPY: "451"}
    for address, cause in causes.items():
        assert any(address in line and cause in line for line in message.splitlines())
    assert "cormacwc/fddb-dataset" in message
    assert not Path("fddb360").exists()


@pytest.mark.parametrize("cause", ["portrait_3.jpg in .* is changed", "is cut short or damaged"])
def test_a_bad_copy_builds_nothing_and_the_next_run_recovers(cause, hosts, files, demo_source):
    sound = hosts.routes["/codeload"]
    changed, cut = commit_archive(files | {PHOTO: b"changed"}), commit_archive(files)[:200_000]
    hosts.routes["/codeload"] = answer(changed if "changed" in cause else cut, length=None)
    with pytest.raises(Fddb360Error, match=cause):
        read(None)
    assert kept() == []
    hosts.routes["/codeload"] = sound
    assert read(None) == read(demo_source)


@pytest.mark.parametrize(
    ("writer", "remedy", "downloads_in_all"),
    [("tqdm.tqdm.update", "FDDB360_HOME", 2), ("shutil.copyfileobj", "TMPDIR", 1)],
)
def test_a_full_disk_is_named_and_the_next_run_recovers(
    writer, remedy, downloads_in_all, hosts, demo_source, monkeypatch, capsys
):
    def no_space(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(writer, no_space)
        message = refusal(capsys, "build", "--out", "fddb360")
    assert "No space left" in message and remedy in message
    assert not Path("fddb360").exists()
    assert read(None) == read(demo_source)
    assert hosts.asked.count("/codeload") == downloads_in_all


def test_a_kept_copy_that_was_damaged_since_is_fetched_anew_by_the_next_run(hosts):
    first = read(None)
    os.truncate(kept()[0], 100_000)
    with pytest.raises(Fddb360Error, match=r"(?s)cut short or damaged.*Try again"):
        read(None)
    assert read(None) == first


def test_a_home_that_cannot_be_made_is_named(hosts, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("FDDB360_HOME", "file/home")
    with pytest.raises(Fddb360Error, match=r"file/home.*FDDB360_HOME"):
        read(None)


@pytest.mark.parametrize("by_variable", [False, True])
def test_a_named_source_never_falls_back_to_a_download(by_variable, hosts, files, monkeypatch):
    for place in ["nowhere", str(as_folder(files | {PHOTO: b"changed"})), "http://127.0.0.1:9/a"]:
        monkeypatch.setenv("FDDB360_SOURCE", place if by_variable else "")
        with pytest.raises(Fddb360Error):
            read(None if by_variable else place)
    assert hosts.asked == []
