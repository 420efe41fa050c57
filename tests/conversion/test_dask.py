"""A conversion on a real Dask cluster, whose workers and client die midway."""

import subprocess
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from fddb360_datasets import Fddb360Error, convert, open_store, verify
from fddb360_datasets.formats.labels.reading import read_labels
from fddb360_datasets.pipeline.converted_shards import shards_of
from fddb360_datasets.pipeline.planning import portions_of
from tests.conversion.cluster import cluster, started, wait_until
from tests.conversion.sources import CAMERA, CAMERA_OPTIONS, make_coco
from tests.support import contents

pytestmark = pytest.mark.slow


def test_a_cluster_gives_the_local_files_though_a_client_and_a_worker_are_killed(
    tmp_path, monkeypatch
):
    pytest.importorskip("distributed")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "10s")
    source = make_coco("shapes", {"train": 640, "val": 64})
    local = convert(source, "local", camera=CAMERA)

    def finished():
        return {path: path.stat().st_mtime_ns for path in Path("out/data").glob("*")}

    with cluster(tmp_path) as (address, scheduler, workers):
        args = ["convert", source, "--out", "out", "--scheduler", address, *CAMERA_OPTIONS]
        with started("fddb360_datasets.cli.main", *args) as client:
            wait_until(lambda: len(finished()) >= 2, client, *workers)
        kept = finished()
        assert not Path("out/manifest.json").exists()

        with started("fddb360_datasets.cli.main", *args, stderr=subprocess.PIPE) as client:
            wait_until(lambda: len(finished()) >= len(kept) + 4, client, *workers)
            workers[0].kill()
            survivor = psutil.Process(workers[1].pid)
            survivor.suspend()
            time.sleep(2)  # progress is shown only on work that takes this long
            assert len(finished()) < len(local.manifest.shards)
            survivor.resume()
            progress = client.communicate(timeout=300)[1].decode()
            assert client.returncode == 0, progress
        assert "704/704" in progress
        assert workers[1].poll() is None

        args[3] = "orphan"
        with started("fddb360_datasets.cli.main", *args, stderr=subprocess.PIPE) as client:
            wait_until(lambda: any(Path("orphan/data").glob("*")), client)
            scheduler.kill()
            message = client.communicate(timeout=300)[1].decode()
        assert client.returncode == 1 and "was lost. Finished shards are kept" in message, message
    assert kept.items() <= finished().items()
    assert verify("out").manifest.shards == local.manifest.shards
    assert contents(Path("out/data")) == contents(Path("local/data"))


def test_a_worker_that_sees_neither_the_output_nor_the_photos_says_so(coco, copy):
    manifest = open_store(copy).manifest
    task = next(shards_of(copy, manifest, portions_of(read_labels(coco), manifest), skip_bad=True))
    with pytest.raises(Fddb360Error, match="a worker does not see"):
        replace(task, folder=Path("elsewhere")).run()
    with pytest.raises(Fddb360Error, match="same release"):
        replace(task, origin=replace(task.origin, dataset_version="0.1.0")).run()
    (copy / ".staging").mkdir()
    lost = replace(task.source, folders=[Path("elsewhere")] * len(task.source))
    with pytest.raises(Fddb360Error, match="no photo of a shard can be read"):
        replace(task, source=lost, found={}).run()


def test_an_absent_scheduler_is_a_clear_error(coco, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "1s")
    args = ["convert", coco, "--out", "out", "--scheduler", "127.0.0.1:9"]
    with started("fddb360_datasets.cli.main", *args, stderr=subprocess.PIPE, text=True) as client:
        message = client.communicate()[1]
    assert (client.returncode, "Traceback" in message) == (1, False)
    assert "cannot reach a Dask scheduler at 127.0.0.1:9" in message
