"""`fddb360 push` with the real client, against a stand-in for the Hub on loopback."""

import datasets
import huggingface_hub
import pytest

import fddb360_datasets
from fddb360_datasets.cli.main import main
from fddb360_datasets.pipeline.verifying import verify
from fddb360_datasets.store.reading import open_store
from tests.hubs.stand_in import running_hub


@pytest.fixture
def hub(local, monkeypatch):
    with running_hub() as server:
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", "made-up")
        yield server


def push(*options):
    return main(["push", "me/faces", *options])


def own_files():
    folds = [record.file for record in open_store().manifest.folds.values()]
    return {"README.md", "manifest.json", "croissant.json", ".huggingface.yaml", *folds}


def test_the_server_gets_a_private_dataset_that_loads(hub, local, stored, served, capsys):
    (local / "secrets.env").write_text("not for the Hub")
    (local / "data" / "notes.parquet").write_text("nor this")
    assert push() == 0
    assert hub.private is True
    assert set(hub.files) == own_files()
    assert f"{hub.url}/datasets/me/faces (private)" in capsys.readouterr().out
    assert served(datasets.load_dataset(hub.download(), "cv_2", split="test")) == stored(3, 4)
    assert verify("received").manifest == open_store().manifest


def test_an_existing_public_repository_needs_the_option(hub, capsys):
    hub.private = False
    assert push() == 1
    assert "Add --public" in capsys.readouterr().err
    assert (hub.files, hub.blobs) == ({}, {})
    assert push("--public") == 0
    assert set(hub.files) == own_files()


@pytest.mark.parametrize(("before", "after"), [(None, False), (True, True)])
def test_public_applies_to_a_new_repository_only(hub, capsys, before, after):
    hub.private = before
    assert push("--public") == 0
    assert hub.private is after
    assert ("(private)" if after else "(public)") in capsys.readouterr().out


def test_a_damaged_dataset_sends_nothing(hub, damaged, capsys):
    assert push() == 1
    assert damaged in capsys.readouterr().err
    assert hub.requests == []


@pytest.mark.parametrize("step", ["create", "blob", "commit"])
def test_a_failed_push_can_be_run_again(hub, capsys, step):
    blob = open_store().manifest.folds[7].sha256
    endings = {"create": ("/create", "/faces"), "blob": blob, "commit": "/commit/main"}
    hub.refused = lambda path: path.endswith(endings[step])
    assert push() == 1
    assert "run the same command again" in capsys.readouterr().err
    assert hub.files == {}

    arrived = len(hub.blobs)
    hub.refused, hub.requests = lambda path: False, []
    assert push() == 0
    assert set(hub.files) == own_files()
    assert sum(path.startswith("/blobs/") for path in hub.requests) == 10 - arrived


def test_a_rebuild_replaces_the_old_folds_and_nothing_else(hub, reseed):
    push()
    hub.files["paper.pdf"] = b"%PDF"
    reseed(3)
    assert push() == 0
    assert set(hub.files) == own_files() | {"paper.pdf"}


@pytest.mark.parametrize("file", ["data/fold_1-00000-of-00001.parquet", "a.csv", "manifest.json"])
def test_another_dataset_s_repository_is_refused(hub, capsys, file):
    hub.private, hub.files = True, {"README.md": b"mine", file: b"theirs"}
    assert push() == 1
    assert "holds another dataset" in capsys.readouterr().err
    assert hub.files["README.md"] == b"mine"


def test_an_unreachable_hub_gets_a_message(hub, monkeypatch, capsys):
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", "http://127.0.0.1:9")
    assert push() == 1
    assert "cannot push to me/faces" in capsys.readouterr().err


def test_a_python_caller_is_told_its_own_argument(hub):
    hub.private = False
    with pytest.raises(fddb360_datasets.Fddb360Error, match="Add public=True"):
        fddb360_datasets.push("me/faces")
