"""Whatever stops a build, the earlier dataset is whole or the new one is."""

import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import datasets
import psutil
import pytest

from fddb360_datasets import Fddb360Error, build
from fddb360_datasets.fddb import folds
from fddb360_datasets.pipeline.verifying import verify
from fddb360_datasets.store.reading import open_store
from tests.support import FDDB360, contents, die_at_step, resource_limit, run_after

posix = pytest.mark.skipif(sys.platform == "win32", reason="sets the fault up with POSIX calls")
pytestmark = pytest.mark.slow
OUT = Path("out")


@pytest.fixture(scope="module")
def versions(demo_source, tmp_path_factory):
    """Two folds with seed 0, and the same with seed 1."""
    folder = tmp_path_factory.mktemp("versions")
    return [
        build(demo_source, folder / str(seed), folds=[1, 2], seed=seed, custom=True)
        for seed in (0, 1)
    ]


def command(source):
    return ["build", "--source", source, "--custom", "--out", OUT, "--folds", "1,2", "--seed", "1"]


def served_by_us(folder):
    return [row["image"] for row in open_store(folder).rows([1, 2])]


def served_by_datasets(folder):
    splits = datasets.load_dataset(str(folder.resolve()), streaming=True)
    return [row["image"]["bytes"] for split in splits.values() for row in split.decode(False)]


def assert_whole_then_finished(versions, source, may_be_absent=False):
    whole = [served_by_us(version.folder) for version in versions]
    for served in (served_by_us, served_by_datasets):
        try:
            assert served(OUT) in whole
        except (Fddb360Error, FileNotFoundError, datasets.exceptions.DatasetsError):
            assert may_be_absent
    build(source, OUT, folds=[1, 2], seed=1, custom=True)
    assert contents(OUT) == contents(versions[1].folder)


@pytest.mark.parametrize("earlier", [False, True], ids=["first build", "rebuild"])
def test_death_before_each_change_to_the_folder(earlier, versions, demo_source):
    for step in range(1, 100):
        shutil.rmtree(OUT, ignore_errors=True)
        if earlier:
            shutil.copytree(versions[0].folder, OUT)
        done = run_after(die_at_step(step, OUT.resolve()), *command(demo_source))
        assert done.returncode in (0, 9), done.stderr
        assert_whole_then_finished(versions, demo_source, may_be_absent=not earlier)
        if done.returncode == 0:
            break
    assert 12 < step < 99


@pytest.fixture(autouse=True)
def progress_bars(monkeypatch):
    """These tests watch a build's progress bar."""
    monkeypatch.delenv("TQDM_DISABLE", raising=False)


def started(*args):
    """A build that has begun to make photos."""
    command = [*FDDB360, *map(str, args)]
    process = psutil.Popen(command, stderr=subprocess.PIPE)
    seen = b""
    while b"Building" not in seen:
        more = process.stderr.read1()
        assert more, seen
        seen += more
    return process


@posix
def test_real_builds_killed_at_seeded_moments_end_with_the_pinned_digests(real_fddb):
    earlier = build(real_fddb, OUT, folds=[9]).manifest
    moments = random.Random(0)
    for attempt in range(20):
        process = started("build", "--source", real_fddb, "--out", OUT, "--folds", "1,2,3,4")
        time.sleep(moments.uniform(0, 1.5))
        assert process.children(recursive=True) == []
        process.send_signal(signal.SIGINT if attempt % 4 == 0 else signal.SIGKILL)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
        # Python leaves SIGINT to the system while it exits. A shell shows that as 130 too.
        assert process.returncode in (130, -signal.SIGINT, -signal.SIGKILL, 0)
        if verify(OUT).manifest != earlier:
            break
    build(real_fddb, OUT, folds=[1, 2, 3, 4])
    assert list(verify(OUT).manifest.folds) == [1, 2, 3, 4, 9]


def test_a_worker_that_dies_alone_stops_the_build(versions, demo_source, monkeypatch):
    shutil.copytree(versions[0].folder, OUT)
    made, rows = [], folds.photo_rows

    def dying(photo, seed):
        if photo.id == 3:
            raise MemoryError
        return rows(photo, seed)

    monkeypatch.setattr(folds, "photo_rows", dying)
    with pytest.raises(MemoryError):
        build(demo_source, OUT, folds=[1, 2], seed=1, workers=2, custom=True)
    assert verify(OUT).manifest == versions[0].manifest
    monkeypatch.setattr(
        folds, "photo_rows", lambda photo, seed: made.append(photo.split) or rows(photo, seed)
    )
    assert_whole_then_finished(versions, demo_source)
    assert made == ["fold_2"] * 2  # the first fold was kept


@posix
def test_a_full_disk(versions, demo_source):
    shutil.copytree(versions[0].folder, OUT)
    done = run_after(resource_limit("RLIMIT_FSIZE", 50_000), *command(demo_source))
    assert done.returncode == 1
    assert f"error: cannot write in {OUT.resolve()}" in done.stderr
    assert "Traceback" not in done.stderr
    assert contents(OUT) == contents(versions[0].folder)
    assert_whole_then_finished(versions, demo_source)


def finish_together(commands):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    processes = [subprocess.Popen(list(map(str, each)), **pipes) for each in commands]
    outputs = [process.communicate(timeout=900)[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * len(commands), outputs
    assert sum("Building" in output for output in outputs) == 1
    return outputs


def test_two_builds_at_once(versions, demo_source):
    finish_together([[*FDDB360, *command(demo_source)]] * 2)
    assert contents(OUT) == contents(versions[1].folder)


def test_eight_unguarded_scripts_load_from_one_empty_home(real_fddb, monkeypatch):
    monkeypatch.setenv("FDDB360_SOURCE", str(real_fddb))
    Path("script.py").write_text(
        "import fddb360_datasets, datasets\n"
        "print('rows:', len(datasets.load_dataset('fddb360', split='fold_1')))"
    )
    outputs = finish_together([[sys.executable, "script.py"]] * 8)
    assert all("rows: 1740" in output for output in outputs)
    assert len(verify().manifest.folds) == 10
