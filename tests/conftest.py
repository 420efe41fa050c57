import inspect
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

# Set before any test imports the libraries that read them. Port 9 on loopback has no server.
CACHES = tempfile.TemporaryDirectory(prefix="fddb360-tests-", ignore_cleanup_errors=True)
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    HF_HOME=CACHES.name,
    HF_ENDPOINT="http://127.0.0.1:9",
    HF_HUB_DISABLE_XET="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    MPLBACKEND="agg",
    NO_ALBUMENTATIONS_UPDATE="1",
    YOLO_AUTOINSTALL="false",
    YOLO_CONFIG_DIR=CACHES.name,
    YOLO_OFFLINE="true",  # no downloads and no telemetry
)
os.environ.pop("TQDM_DISABLE", None)  # some tests read the progress bars
# A shell's background job ignores Ctrl-C, and so would the commands that some tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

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


SLOW_FIXTURES = {"real_fddb", "real_scoring", "real_dataset", "shared_data", "python"}
STARTS_A_PROCESS = re.compile(r"subprocess\.|run_after\(|FDDB360\b")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test is slow if it uses real data or starts a process. Others are marked by hand."""
    for item in items:
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        fixtures = {*item.fixturenames, *(value for value in values if isinstance(value, str))}
        if fixtures & SLOW_FIXTURES or STARTS_A_PROCESS.search(inspect.getsource(item.function)):
            item.add_marker(pytest.mark.slow)


def folder_from(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {what}")
    return STARTED_IN / os.environ[variable]


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """Each test gets its own folder and home, and no way to FDDB's real addresses."""
    from fddb360_datasets.fddb import downloads
    from tests.fddb.stand_in import mirrors_at

    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
    monkeypatch.setenv("FDDB360_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("FDDB360_SOURCE", raising=False)
    # A dead proxy keeps child processes on loopback too.
    for scheme in ("http", "https"):
        monkeypatch.setenv(f"{scheme}_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setattr(downloads, "MIRRORS", mirrors_at("http://127.0.0.1:9"))
    monkeypatch.setattr(downloads, "BACKOFF_SECONDS", 0)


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
def made_once(tmp_path_factory):
    """Gives a folder that `make(folder)` fills once a run, however many workers there are."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def folder(name, make):
        done = base / f"{name}.done"
        with FileLock(base / f"{name}.lock"):
            if not done.exists():
                make(base / name)
                done.touch()
        return base / name

    return folder


@pytest.fixture(scope="session")
def real_dataset(request, made_once):
    from fddb360_datasets import build

    if os.environ.get("FDDB360_TEST_DATASET"):
        return STARTED_IN / os.environ["FDDB360_TEST_DATASET"]
    source = request.getfixturevalue("real_fddb")
    return made_once("real-dataset", lambda out: build(source, out))


@pytest.fixture(scope="session")
def demo_source(made_once):
    from fddb360_datasets.demo.photos import make_source

    return made_once("demo-source", make_source)


@pytest.fixture(scope="session")
def demo_dataset(demo_source, made_once):
    from fddb360_datasets import build

    return made_once("demo-dataset", lambda out: build(demo_source, out, custom=True))


@pytest.fixture(scope="session")
def awkward_dataset(demo_source, made_once):
    """The demo, with images that have no face or a cut one in every fold."""
    from PIL import Image, ImageOps

    from fddb360_datasets import build

    def make(out):
        source = shutil.copytree(demo_source, out.with_name("awkward-source"))
        for number in range(2, 21, 2):
            path = source / f"originalPics/demo/portrait_{number}.jpg"
            ImageOps.expand(Image.open(path), (0, 0, 500, 0), "grey").save(path)
        folds = build(source, out, custom=True).manifest.folds.values()
        assert all(fold.empty_images for fold in folds)
        assert any(fold.cut_faces for fold in folds)

    return made_once("awkward-dataset", make)
