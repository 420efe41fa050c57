import pytest

from fddb360_datasets import Fddb360Error
from fddb360_datasets.fddb import downloads
from tests.fddb.stand_in import answer, serving
from tests.fddb.wrapping import PHOTO, apart, as_tar, read

pytestmark = pytest.mark.usefixtures("demo_is_fddb")


@pytest.fixture
def server():
    """A loopback server that gives `server.answers`, one a request."""
    with serving(lambda path: server.answers.pop(0)) as server:
        server.url = f"{server.address}/fddb.tgz"
        yield server


@pytest.fixture
def archive(files):
    return as_tar(files).read_bytes()


def test_a_download_follows_redirects_shows_progress_and_is_kept(
    server, archive, demo_source, capsys
):
    server.answers = [answer(status=302, Location="/moved"), answer(archive)]
    assert read(server.url) == read(server.url) == read(demo_source)
    assert server.asked == ["/fddb.tgz", "/moved"]
    assert "Downloading: 100%" in capsys.readouterr().err


def test_passing_faults_are_retried(server, archive, demo_source):
    server.answers = [answer(status=503), answer(status=408), answer(archive)]
    assert read(server.url) == read(demo_source)


def test_a_download_that_is_cut_midway_starts_again(server, archive):
    server.answers = [*[answer(archive[:-9], length=len(archive))] * 2, answer(archive)]
    assert downloads.download(server.url).read_bytes() == archive


def test_a_server_is_given_the_time_that_it_asks_for(server, archive, monkeypatch):
    waits = []
    monkeypatch.setattr("urllib3.util.retry.time.sleep", waits.append)
    busy = [answer(status=429, **{"Retry-After": seconds}) for seconds in (7, 86400)]
    server.answers = [*busy, answer(archive)]
    downloads.download(server.url)
    assert waits == [7, downloads.LONGEST_WAIT_SECONDS]


def test_a_kept_download_is_used_without_writing_to_the_home(server, archive, demo_source):
    kept = downloads.kept_path(server.url)
    kept.parent.mkdir()
    kept.write_bytes(archive)
    assert read(server.url) == read(demo_source)
    assert list(kept.parent.iterdir()) == [kept]


FAULTS = {
    "404 Not Found": lambda archive: [answer(status=404)],
    "503 Service": lambda archive: [answer(status=503)] * 3,
    "an HTML page": lambda archive: [answer(b"<html>For sale</html>")],
    "stopped answering": lambda archive: [answer(b"x", length=999, then_stall=True)] * 3,
    "cut midway": lambda archive: [answer(archive[:9999], length=len(archive))] * 3,
    "cut short": lambda archive: [answer(archive[:9999], length=None)],
    "larger than the limit": lambda archive: [answer(archive, length=10**12)],
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_failed_download_says_why_and_is_not_kept(
    cause, server, archive, demo_source, monkeypatch
):
    server.answers = [*FAULTS[cause](archive), answer(archive)]
    with monkeypatch.context() as patch, pytest.raises(Fddb360Error) as caught:
        patch.setattr(downloads, "STALL_SECONDS", 0.2 if cause == "stopped answering" else 20)
        read(server.url)
    assert all(part in str(caught.value) for part in (cause, server.url))
    assert {path.suffix for path in downloads.kept_path(server.url).parent.iterdir()} <= {".lock"}
    assert read(server.url) == read(demo_source)


@pytest.mark.parametrize("fault", ["wrong hash", "photo missing"])
def test_a_download_that_is_not_fddb_is_not_kept(fault, server, files, archive, demo_source):
    del files[PHOTO]
    faulty = as_tar(files | ({PHOTO: b"other"} if fault == "wrong hash" else {}), "bad.tgz")
    server.answers = [answer(faulty.read_bytes()), answer(archive)]
    with pytest.raises(Fddb360Error, match=r"portrait_3\.jpg"):
        read(server.url)
    assert read(server.url) == read(demo_source)


def test_the_photos_and_the_lists_may_be_an_address_and_a_file(server, files, demo_source):
    photos, lists = apart(files)
    server.answers = [answer(as_tar(photos).read_bytes())]
    assert read([server.url, as_tar(lists)]) == read(demo_source)


def test_a_full_disk_does_not_cost_a_kept_download(server, archive, demo_source, monkeypatch):
    def no_space(*args):
        raise OSError(28, "No space left on device")

    server.answers = [answer(archive)]
    with monkeypatch.context() as patch, pytest.raises(Fddb360Error, match="No space left"):
        patch.setattr("shutil.copyfileobj", no_space)
        read(server.url)
    assert read(server.url) == read(demo_source)
