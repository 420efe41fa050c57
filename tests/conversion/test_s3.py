"""A conversion on a real S3 server on loopback."""

import os
import subprocess
from pathlib import Path

import fsspec
import pytest

from fddb360_datasets import Fddb360Error, convert, open_store, verify
from fddb360_datasets.pipeline import convert as converting
from tests.conversion.cluster import started
from tests.conversion.sources import CAMERA
from tests.support import refusal

pytestmark = pytest.mark.slow


@pytest.fixture
def s3(coco, monkeypatch):
    """A file system whose one bucket, `sets`, holds the source as `shapes`."""
    moto, s3fs = pytest.importorskip("moto.server"), pytest.importorskip("s3fs")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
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
