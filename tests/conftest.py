import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Set before any test imports the libraries that read them. Port 9 on loopback has no server.
CACHES = tempfile.TemporaryDirectory(prefix="fddb360-tests-", ignore_cleanup_errors=True)
os.environ.update(
    HF_HOME=CACHES.name,
    HF_ENDPOINT="http://127.0.0.1:9",
    HF_HUB_DISABLE_XET="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    MPLBACKEND="agg",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

STARTED_IN = Path.cwd()


def folder_from(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {what}")
    return STARTED_IN / os.environ[variable]


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """Each test gets its own folder and home, and no way to FDDB's real addresses."""
    from fddb360_datasets.fddb import downloads

    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
    monkeypatch.setenv("FDDB360_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("FDDB360_SOURCE", raising=False)
    # A dead proxy keeps child processes on loopback too.
    for scheme in ("http", "https"):
        monkeypatch.setenv(f"{scheme}_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    dead = [f"http://127.0.0.1:9/{url.split('//')[1]}" for url in downloads.OFFICIAL_ADDRESSES]
    monkeypatch.setattr(downloads, "OFFICIAL_ADDRESSES", dead)
    monkeypatch.setattr(downloads, "RETRY_SECONDS", (0, 0), raising=False)
    monkeypatch.setattr(downloads, "BACKOFF_SECONDS", 0, raising=False)


@pytest.fixture(scope="session")
def real_fddb():
    return folder_from("FDDB360_TEST_FDDB", "a folder with FDDB's photos and fold lists")


@pytest.fixture(scope="session")
def real_scoring():
    return folder_from("FDDB360_TEST_SCORING", "a folder of detections with their official curves")


@pytest.fixture(scope="session")
def shared_data():
    return folder_from("FDDB360_TEST_DATA", "a folder of real datasets, cameras and frames")


@pytest.fixture(scope="session")
def real_dataset(request, tmp_path_factory):
    from fddb360_datasets import build

    if os.environ.get("FDDB360_TEST_DATASET"):
        return STARTED_IN / os.environ["FDDB360_TEST_DATASET"]
    source = request.getfixturevalue("real_fddb")
    return build(source, tmp_path_factory.mktemp("real") / "fddb360").folder


@pytest.fixture(scope="session")
def demo_source(tmp_path_factory):
    from fddb360_datasets.demo.source import make_source

    return make_source(tmp_path_factory.mktemp("demo-source"))


@pytest.fixture(scope="session")
def demo_dataset(demo_source, tmp_path_factory):
    from fddb360_datasets import build

    return build(demo_source, tmp_path_factory.mktemp("demo") / "dataset", custom=True).folder
