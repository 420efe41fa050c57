"""A conversion on a real S3 server on loopback."""

import json
import os
import shutil
import subprocess
from collections import Counter
from functools import partial
from pathlib import Path

import fsspec
import pytest

from fddb360_datasets import Fddb360Error, convert, open_store, verify
from fddb360_datasets.pipeline import convert as converting
from tests.conversion.cluster import cluster, started
from tests.conversion.sources import CAMERA, CAMERA_OPTIONS, break_pixels
from tests.support import fddb360, refusal

pytestmark = pytest.mark.slow


@pytest.fixture
def downloads():
    """How often each access key asked for each file's content."""
    return Counter()


@pytest.fixture
def s3(coco, downloads, monkeypatch):
    """A file system whose one bucket, `sets`, holds the source as `shapes`."""
    moto, s3fs = pytest.importorskip("moto.server"), pytest.importorskip("s3fs")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    answer = server._server.app

    def counting(request, respond):
        if request["REQUEST_METHOD"] == "GET":
            key = request.get("HTTP_AUTHORIZATION", "").partition("=")[2].partition("/")[0]
            downloads[key, request["PATH_INFO"]] += 1
        return answer(request, respond)

    server._server.app = counting
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_CONFIG_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    files = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
    files.mkdir("sets")
    files.put(str(coco), "sets/shapes", recursive=True)
    yield files
    files.rm("sets", recursive=True)
    server.stop()


def test_processes_make_and_repair_the_same_shards_as_on_a_disk(s3, converted, monkeypatch):
    monkeypatch.setattr(converting, "LARGE_JOB", 0)
    expected = open_store(converted).manifest.shards
    convert("s3://sets/shapes", "s3://sets/out", camera=CAMERA, workers=2)
    assert verify("s3://sets/out").manifest.shards == expected
    s3.rm(f"sets/out/{expected[0].file}")
    store = convert("s3://sets/shapes", "s3://sets/out", camera=CAMERA, workers=2)
    assert len(list(store.rows("all"))) == store.count("all")
    assert verify("s3://sets/out").manifest.shards == expected


def test_no_photo_passes_through_the_client_of_a_cluster(
    s3, downloads, converted, tmp_path, monkeypatch
):
    pytest.importorskip("distributed")
    s3.copy("sets/shapes/train/train0.jpg", "sets/shapes/val/val0.jpg")  # so that both are hashed
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "worker")
    with cluster(tmp_path) as (address, _, _):
        args = ["convert", "s3://sets/shapes", "--out", "s3://sets/out", "--scheduler", address]
        options = {"env": os.environ | {"AWS_ACCESS_KEY_ID": "client"}}
        with started("fddb360_datasets.cli.main", *args, *CAMERA_OPTIONS, **options) as client:
            assert client.wait(300) == 0
    images = [key for key, path in downloads if path.endswith((".jpg", ".parquet", ".partial"))]
    assert set(images) == {"worker"}
    assert downloads["client", "/sets/shapes/annotations/instances_val.json"]
    train, val = verify("s3://sets/out").manifest.shards
    assert (train, val.photos) == (open_store(converted).manifest.shards[0], 4)


def test_a_run_goes_on_from_its_plan_until_a_file_changes(s3, coco, downloads, monkeypatch):
    def readings():
        with pytest.raises(Fddb360Error, match="cannot be decoded"):
            convert("s3://sets/shapes", "s3://sets/shapes/out", camera=CAMERA, workers=1)
        return downloads["dummy", f"/{labels}"]

    monkeypatch.setattr(converting, "LARGE_JOB", 0)
    labels = "sets/shapes/annotations/instances_val.json"
    break_pixels(Path(shutil.copy(coco / "val/val2.jpg", "broken.jpg")))
    s3.put("broken.jpg", "sets/shapes/val/val2.jpg")
    first = readings()
    assert readings() == first
    s3.pipe(labels, (coco / "annotations/instances_val.json").read_bytes().replace(b"[95", b"[94"))
    assert readings() > first


def test_an_image_folder_with_its_metadata_converts_and_loads_by_the_printed_line(s3, capsys):
    import datasets

    objects = {"bbox": [[95, 20, 50, 50]], "category": ["green"]}
    rows = [{"file_name": f"val{number}.jpg", "objects": objects} for number in range(5)]
    s3.pipe("sets/shapes/val/metadata.jsonl", "\n".join(map(json.dumps, rows)).encode())
    args = ["s3://sets/shapes/val", "--out", "s3://sets/out", "--box-format", "xywh"]
    assert fddb360("convert", *args, *CAMERA_OPTIONS) == 0
    printed = capsys.readouterr().out
    assert "5 photos: 5 used" in printed
    load_dataset = partial(datasets.load_dataset, cache_dir="hf")
    (loaded,) = eval(printed.splitlines()[-1], {"load_dataset": load_dataset}).values()
    assert loaded.features["objects"]["category"].feature.names == ["green"]


def test_a_photo_that_arrives_between_two_calls_is_seen(s3):
    s3.mv("sets/shapes/val/val1.jpg", "sets/late.jpg")
    with pytest.raises(Fddb360Error, match=r"val1\.jpg"):
        convert("s3://sets/shapes", "out", camera=CAMERA)
    s3.mv("sets/late.jpg", "sets/shapes/val/val1.jpg")
    assert convert("s3://sets/shapes", "out", camera=CAMERA).manifest.source["photos"] == 17


def test_a_mistyped_bucket_is_refused_and_not_created(s3, coco, capsys):
    message = refusal(capsys, "convert", coco, "--out", "s3://stes/out")
    assert "the bucket of s3://stes/out does not exist" in message
    assert s3.ls("") == ["sets"] and not list(Path().iterdir())


def test_missing_credentials_are_named(s3, coco):
    without_keys = {name: value for name, value in os.environ.items() if "AWS_" not in name}
    for name in ("ENDPOINT_URL", "EC2_METADATA_DISABLED", "SHARED_CREDENTIALS_FILE", "CONFIG_FILE"):
        without_keys[f"AWS_{name}"] = os.environ[f"AWS_{name}"]
    for args in (["convert", coco, "--out"], ["verify", "--dataset"]):
        options = {"env": without_keys, "stderr": subprocess.PIPE, "text": True}
        with started("fddb360_datasets.cli.main", *args, "s3://sets/out", **options) as command:
            message = command.communicate(timeout=120)[1]
        assert (command.returncode, "Traceback" in message) == (1, False)
        assert "cannot reach s3://sets/out: Unable to locate credentials" in message
