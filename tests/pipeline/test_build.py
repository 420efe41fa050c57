import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets import Fddb360Error, build
from fddb360_datasets.fddb import folds as fold_shards
from fddb360_datasets.fddb.preset import ensure_built
from fddb360_datasets.pipeline.verifying import verify
from fddb360_datasets.store import manifest as manifests
from fddb360_datasets.store.reading import dataset_folder, home_dataset, open_store
from fddb360_datasets.store.splits import FOLDS, fold_number
from tests.support import contents, fddb360, refusal


@pytest.fixture
def built(demo_dataset):
    return Path(shutil.copytree(demo_dataset, "built")).resolve()


@pytest.fixture
def made(monkeypatch):
    """The fold of each photo that goes through the recipe."""
    folds, photo_rows = [], fold_shards.photo_rows

    def watched(photo, seed):
        folds.append(fold_number(photo.split))
        return photo_rows(photo, seed)

    monkeypatch.setattr(fold_shards, "photo_rows", watched)
    return folds


@pytest.mark.slow
def test_the_result_does_not_depend_on_workers_or_order(demo_source, demo_dataset):
    build(demo_source, "out", folds=[7], workers=1, custom=True)
    build(demo_source, "out", workers=3, custom=True)
    assert contents(Path("out")) == contents(demo_dataset)


def test_folds_are_added_and_finished_ones_skipped(demo_source, made):
    build(demo_source, "out", folds=[1, 2], custom=True)
    store = build(demo_source, "out", folds=[2, 3], custom=True)
    assert sorted(made) == [1, 1, 2, 2, 3, 3]
    assert list(store.manifest.folds) == [1, 2, 3]
    assert store.annotations([3])["image_id"].to_pylist() == list(range(24, 36))


@pytest.mark.slow
def test_another_seed_remakes_every_fold_and_moves_no_box(demo_source, built):
    before = open_store(built).manifest
    after = build(demo_source, built, folds=[1], seed=5, custom=True).manifest
    assert "seed 5" in after.label
    for fold in FOLDS:
        assert after.folds[fold].annotation_digest == before.folds[fold].annotation_digest
        assert after.folds[fold].image_digest != before.folds[fold].image_digest
    assert len(list((built / "data").iterdir())) == 10


@pytest.mark.slow
def test_a_changed_custom_source_is_built_again(demo_source, built):
    source = Path(shutil.copytree(demo_source, "source"))
    (source / "FDDB-folds/FDDB-fold-01-ellipseList.txt").write_text("demo/portrait_1\n0\n")
    assert build(source, built, custom=True).manifest.folds[1].empty_images == 6
    assert verify(built).annotations([2])["image_id"][0].as_py() == 6


def test_the_dataset_is_found_here_before_the_home(built):
    assert dataset_folder() == home_dataset()
    Path("fddb360").mkdir()
    Path("fddb360/manifest.json").write_text('{"name": "another tool"}')
    assert dataset_folder() == home_dataset()
    shutil.rmtree("fddb360")
    assert built.rename("fddb360").resolve() == dataset_folder()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--custom"], "folder of its own with --out"),
        (["--seed", 1], "folder of its own with --out"),
        (["--seed", -1, "--out", "x"], "--seed takes"),
        (["--folds", "0,1"], "from 1 to 10"),
        (["--folds", ""], "from 1 to 10"),
        (["--out", "x"], "not exactly FDDB"),
        (["--out", "built"], "built from a custom source"),
    ],
)
def test_refusals(args, message, demo_source, built, capsys):
    before = contents(Path())
    assert message in refusal(capsys, "build", "--source", demo_source, *args)
    assert contents(Path()) == before


def test_the_home_never_holds_a_variant(demo_source):
    with pytest.raises(Fddb360Error, match="folder of its own"):
        build(demo_source, home_dataset(), custom=True)


@pytest.mark.parametrize("name", ["README.md", "manifest.json", "data/train.parquet"])
def test_someone_elses_folder_is_refused(name, demo_source):
    Path("theirs", name).parent.mkdir(parents=True)
    Path("theirs", name).write_text("{}")
    with pytest.raises(Fddb360Error, match="not a dataset's"):
        build(demo_source, "theirs", custom=True)
    assert contents(Path("theirs")) == {name: b"{}"}


def test_a_truncated_custom_photo_is_named(demo_source, capsys):
    photo = Path(shutil.copytree(demo_source, "source"), "originalPics/demo/portrait_5.jpg")
    photo.write_bytes(photo.read_bytes()[:5000])
    message = refusal(capsys, "build", "--source", "source", "--custom", "--out", "out")
    assert "portrait_5.jpg: image file is truncated" in message


def fold_file(folder, fold):
    return next(folder.glob(f"data/fold_{fold}-*"))


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


def swap(folder):
    first, second = fold_file(folder, 1), fold_file(folder, 2)
    data = first.read_bytes()
    shutil.copy(second, first)
    second.write_bytes(data)


DAMAGE = {
    "truncated": lambda d: edit(fold_file(d, 1), lambda data: data[:-999]),
    "swapped": swap,
    "deleted": lambda d: fold_file(d, 1).unlink(),
    "a changed image": lambda d: edit(fold_file(d, 1), lambda b: b[:9000] + b"xx" + b[9002:]),
    "a changed name": lambda d: edit(fold_file(d, 1), lambda b: b.replace(b"demo/p", b"demo/q")),
    "edited count": lambda d: edit(d / "manifest.json", lambda b: b.replace(b's": 12', b's": 13')),
    "edited mark": lambda d: edit(d / "manifest.json", lambda b: b.replace(b"true", b"false")),
    "emptied manifest": lambda d: (d / "manifest.json").write_text(""),
    "no manifest": lambda d: (d / "manifest.json").unlink(),
    "edited card": lambda d: edit(d / "README.md", lambda b: b.replace(b"fold_1-", b"fold_2-")),
    "edited splits": lambda d: edit(d / ".huggingface.yaml", lambda b: b.replace(b"_1-", b"_2-")),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_found_never_read_and_repaired(kind, built, demo_source, demo_dataset, made):
    DAMAGE[kind](built)
    assert fddb360("verify", "--dataset", built) == 1
    if kind not in ("edited card", "edited splits"):
        with pytest.raises(Fddb360Error):
            list(open_store(built).rows([1]))
    if kind not in ("edited card", "edited splits", "a changed image"):
        with pytest.raises(Fddb360Error):
            open_store(built).annotations([1])
    build(demo_source, built, custom=True)
    assert contents(built) == contents(demo_dataset)
    assert set(made) <= {1, 2}


@pytest.mark.slow
@given(place=st.integers(-9000, -1), value=st.integers(0, 255))
def test_a_changed_byte_never_changes_the_annotations(place, value, built, demo_dataset):
    data = bytearray(fold_file(demo_dataset, 1).read_bytes())
    data[place] = value
    fold_file(built, 1).write_bytes(data)
    try:
        assert open_store(built).annotations([1]) == open_store(demo_dataset).annotations([1])
    except Fddb360Error as error:
        assert "Repair it" in str(error)


def test_a_manifest_saved_by_an_editor_still_opens(built):
    edit(built / "manifest.json", lambda b: b"\xef\xbb\xbf" + b.replace(b"\n", b"\r\n"))
    assert verify(built).manifest.custom


def test_a_newer_format_is_refused_and_left_alone(built, demo_source, capsys):
    (built / "manifest.json").write_text(json.dumps({"format": "fddb360", "format_version": 4}))
    before = contents(built)
    assert "format version 4" in refusal(capsys, "verify", "--dataset", built)
    assert "Upgrade" in refusal(
        capsys, "build", "--source", demo_source, "--custom", "--out", built
    )
    assert contents(built) == before


def test_a_loader_never_mixes_fddb_into_a_custom_dataset(demo_source):
    build(demo_source, "fddb360", folds=[1], custom=True)
    assert list(ensure_built([1]).manifest.folds) == [1]
    with pytest.raises(Fddb360Error, match=r"lacks fold 2.*--custom"):
        ensure_built([2], demo_source)


@pytest.mark.slow
def test_the_real_dataset_has_the_designed_counts_and_pinned_digests(real_dataset):
    store = verify(real_dataset)
    records = store.manifest.folds.values()
    assert store.manifest.label == "FDDB-360 1.0.0"
    assert [r.photos for r in records] == [290, 285, 274, 302, 298, 302, 279, 276, 259, 280]
    assert [r.faces for r in records] == [
        2719,
        2697,
        2594,
        2719,
        2666,
        2726,
        2716,
        2617,
        2548,
        2671,
    ]
    assert sum(r.empty_images for r in records) == 546
    assert sum(r.cut_faces for r in records) == 4360
    table = store.annotations(FOLDS)
    assert table["image_id"].to_pylist() == list(range(17070))
    first = table[:1].to_pylist()[0]
    assert (first["name"], first["width"]) == ("2002/08/11/big/img_591_fisheye_1", 336)
    np.testing.assert_allclose(
        first["objects"]["bbox"], [[205.81, 23.01, 127.56, 208.41]], atol=0.07
    )


@pytest.mark.slow
def test_a_build_that_misses_the_pins_says_so_and_is_marked(real_fddb, monkeypatch, capsys):
    pins = json.loads(json.dumps(manifests._pins()))
    pins["1.0.0"]["9"]["images"] = "0" * 64
    monkeypatch.setattr(manifests, "_pins", lambda: pins)
    assert fddb360("build", "--source", real_fddb, "--out", "out", "--folds", 9) == 0
    assert "warning: fold 9 came out with other digests" in capsys.readouterr().err
    assert "not FDDB-360" in Path("out/README.md").read_text("utf-8")
    assert "misses the digests pinned" in refusal(capsys, "verify", "--dataset", "out")


def test_a_repair_keeps_a_reworded_card_and_names_its_options(built, demo_source, capsys):
    edit(built / "README.md", lambda text: text + b"My own words.")
    DAMAGE["truncated"](built)
    assert f'--out "{built}" --custom`' in refusal(capsys, "verify", "--dataset", built)
    build(demo_source, built, custom=True)
    assert (verify(built).folder / "README.md").read_bytes().endswith(b"My own words.")


def test_a_variant_with_no_manifest_is_not_taken_for_another_build(built, demo_source):
    DAMAGE["emptied manifest"](built)
    before = contents(built)
    for options in ({}, {"custom": True, "seed": 1}):
        with pytest.raises(Fddb360Error, match="another source or seed"):
            build(demo_source, built, **options)
    assert contents(built) == before
