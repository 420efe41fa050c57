"""What `convert` makes, refuses and repairs."""

import json
import shutil
from collections import Counter
from itertools import chain
from pathlib import Path

import fsspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fddb360_datasets import Augment, Fddb360Error, build, convert, open_store, verify
from fddb360_datasets.pipeline import convert as converting
from fddb360_datasets.pipeline import planning
from fddb360_datasets.pipeline.splitting import RELATED
from fddb360_datasets.store.splits import held_out
from tests.conversion.sources import CAMERA, CAMERA_OPTIONS, COLOURS, break_pixels, make_coco
from tests.support import (
    contents,
    die_at_step,
    fddb360,
    refusal,
    resource_limit,
    run_after,
)

pytestmark = pytest.mark.slow
ORIGIN = ("source", "source_index")


def shards(folder):
    return contents(Path(folder, "data"))


@pytest.mark.parametrize("camera", [CAMERA, None], ids=["camera", "paper"])
def test_labels_lie_on_their_pixels_and_keep_their_classes_and_splits(coco, camera):
    store = convert(coco, "out", camera=camera)
    assert verify("out").manifest == store.manifest
    assert (store.classes.names, store.classes.ids) == (("red", "green"), (3, 17))
    assert (list(store.splits), store.camera) == (["train", "val"], camera)
    for split, photos in {"train": 12, "val": 5}.items():
        rows = list(store.rows(split))
        assert {key for row in rows for key in row["sources"]} == {
            f"{split}{number}" for number in range(photos)
        }
        crowds = [row["ignored"]["source_index"].count(2) for row in rows]
        assert sum(crowds) and not any(2 in row["objects"]["source_index"] for row in rows)
    seen = 0
    for sample in store.samples("all"):
        pixels, objects = sample.image.pixels(), sample.objects
        whole = objects[~objects.ignored & (objects.visible > 0.95)]
        for row, (x, y, w, h) in enumerate(whole.boxes):
            number = store.classes.ids[whole.classes[row]]
            points = [(x + w / 2, y + h / 2), *whole.keypoints[row, : int(number == 3), :2]]
            for across, down in points:
                np.testing.assert_allclose(pixels[int(down), int(across)], COLOURS[number], atol=70)
            assert bool(whole.segments[row]) == (number == 3)
            seen += 1
    assert seen >= 20


@pytest.mark.parametrize(("camera", "views"), [(CAMERA, 1), (CAMERA, 3), (None, 1)])
def test_frames_that_share_a_photo_share_a_group(coco, camera, views):
    rows = list(convert(coco, "out", camera=camera, views=views).rows("all"))
    groups = {(key, row["group"]) for row in rows for key in row["sources"]}
    assert len(groups) == 17
    assert len({row["image_id"] for row in rows}) == len({row["name"] for row in rows}) == len(rows)
    if camera:
        assert set(Counter(key for row in rows for key in row["sources"]).values()) == {views}
    if views == 1:
        assert len({row["group"] for row in rows}) == (len(rows) if camera else 17)


def test_a_hugging_face_dataset_and_fddbs_text_convert_too(converted, demo_source, monkeypatch):
    import datasets

    monkeypatch.setattr(converting, "LARGE_JOB", 0)
    rows = datasets.load_dataset(str(converted), cache_dir="hf")
    again = convert(rows, "again", camera=CAMERA, box_format="xywh", workers=2)
    assert (list(again.splits), again.classes.names) == (["train", "val"], ("red", "green"))
    faces = convert(demo_source, "faces", camera=CAMERA, workers=1)
    assert list(faces.splits) == [f"fold_{fold}" for fold in range(1, 11)]
    assert all(shard.masks == shard.objects > 0 for shard in faces.manifest.shards)


def test_val_splits_by_photo_whatever_the_seed(coco):
    def photos(store, split):
        return {key for row in store.rows(split) for key in row["sources"]}

    labels = coco / "annotations/instances_train.json"
    options = {"camera": CAMERA, "val": 0.25, "groups": "image"}
    first, second = (convert(labels, f"out{seed}", seed=seed, **options) for seed in (0, 1))
    assert (len(photos(first, "train")), len(photos(first, "val"))) == (9, 3)
    assert photos(first, "val").isdisjoint(photos(first, "train"))
    assert photos(first, "val") == photos(second, "val")
    assert first.manifest.digest("val") != second.manifest.digest("val")


def test_val_keeps_the_augmented_copies_of_a_photo_together():
    source = make_coco("shapes", {"train": 12})
    file = source / "annotations/instances_train.json"
    labels = json.loads(file.read_text())
    for number, image in enumerate(labels["images"]):
        name = f"p{number // 3}_jpg.rf.{number:032x}.jpg"
        (source / "train" / image["file_name"]).rename(source / "train" / name)
        image["file_name"] = name
    file.write_text(json.dumps(labels))
    store = convert(source, "out", camera=CAMERA, val=0.5, groups="image")
    train, val = (
        {key.partition("_")[0] for row in store.rows(split) for key in row["sources"]}
        for split in store.splits
    )
    assert len(train) == len(val) == 2 and train.isdisjoint(val)


def photos_by_split(store):
    return {split: {*chain(*store.labels(split).photos)} for split in store.splits}


def renamed(source, names):
    """Give the training photos other names."""
    file = source / "annotations/instances_train.json"
    labels = json.loads(file.read_text())
    for image, name in zip(labels["images"], names, strict=True):
        (source / "train" / image["file_name"]).rename(source / "train" / f"{name}.jpg")
        image["file_name"] = f"{name}.jpg"
    file.write_text(json.dumps(labels))
    return source


def test_val_keeps_a_videos_frames_together_and_asks_if_there_is_one_video(coco, capsys):
    names = [f"{video}_{frame}" for video in "abcd" for frame in range(3)]
    store = convert(
        renamed(make_coco("shapes", {"train": 12}), names), "out", camera=CAMERA, val=0.5
    )
    train, val = ({name[0] for name in photos} for photos in photos_by_split(store).values())
    assert len(train) == len(val) == 2 and train.isdisjoint(val)
    labels = coco / "annotations/instances_train.json"
    assert "--groups image" in refusal(capsys, "convert", labels, "--out", "one", "--val", 0.5)


def test_val_keeps_equal_files_together():
    source = make_coco("shapes", {"train": 12})
    for number in range(6):
        shutil.copy(source / f"train/train{number}.jpg", source / f"train/train{number + 6}.jpg")
    renamed(source, [f"{name}{ending}" for ending in ("", " (1)") for name in "abcdef"])
    train, val = photos_by_split(convert(source, "out", camera=CAMERA, val=0.5)).values()
    assert len(train) == len(val) == 6
    assert {name[0] for name in train}.isdisjoint(name[0] for name in val)


def test_a_photo_that_two_splits_have_under_other_names_stays_in_training():
    source = make_coco("shapes", {"test": 3, "train": 3})
    shutil.copy(source / "train/train2.jpg", source / "test/test0.jpg")
    store = convert(source, "out", camera=CAMERA)
    assert photos_by_split(store) == {
        "train": {"train0", "train1", "train2"},
        "test": {"test1", "test2"},
    }
    assert "  3 left out: an equal photo is in another split" in store.manifest.tally.lines()


def test_a_video_that_the_sources_own_splits_share_is_counted(converted):
    source = make_coco("shapes", {"test": 3, "train": 3})
    renamed(source, ["test7", "test8", "web"])  # these go on from the frames test0 to test2
    assert convert(source, "out", camera=CAMERA).manifest.tally.notes[RELATED] == 3
    assert RELATED not in open_store(converted).manifest.tally.notes


def test_the_parquet_files_alone_name_the_classes(converted):
    import datasets

    files = str(converted / "data/train-*")
    features = datasets.load_dataset("parquet", data_files=files, cache_dir="hf")["train"].features
    assert features["objects"]["category"].feature.names == ["red", "green"]


@given(st.sets(st.text(min_size=1), min_size=2), st.floats(0.001, 0.999))
def test_a_held_out_share_is_never_none_or_all(names, share):
    chosen = held_out(names, share)
    assert set() < chosen < names
    assert abs(len(chosen) - share * len(names)) <= 1
    assert chosen <= held_out(sorted(names, reverse=True), (1 + share) / 2)


def test_threads_and_processes_give_the_same_files(coco, converted, monkeypatch):
    convert(coco, "one", camera=CAMERA, workers=1)
    monkeypatch.setattr(converting, "LARGE_JOB", 0)
    convert(coco.as_uri(), Path("two").resolve().as_uri(), camera=CAMERA, workers=2)
    assert shards("one") == shards("two") == shards(converted)


def test_photos_and_output_may_be_on_another_file_system(coco, converted, monkeypatch):
    memory, place = fsspec.filesystem("memory"), "memory://me:secret@host"
    memory.put(str(coco), f"{place}/shapes", recursive=True)
    monkeypatch.setattr(converting, "LARGE_JOB", 0)
    try:
        store = convert(f"{place}/shapes", f"{place}/out", camera=CAMERA, workers=2)
        assert verify(f"{place}/out").manifest.shards == open_store(converted).manifest.shards
        memory.rm(str(store.files("val")[0]))
        convert(f"{place}/shapes", f"{place}/out", camera=CAMERA)
        assert fddb360("show", "--dataset", f"{place}/out") == 0
        assert (
            fddb360("export", "--format", "coco", "--dataset", f"{place}/out", "--out", "export")
            == 0
        )
        memory.rm(f"{place}/shapes/val/val1.jpg")
        break_pixels(Path(shutil.copy(coco / "val/val2.jpg", "broken.jpg")))
        memory.put("broken.jpg", f"{place}/shapes/val/val2.jpg")
        store = convert(f"{place}/shapes", f"{place}/less", camera=CAMERA, skip_bad=True)
        assert len(store.manifest.left_out) == 2
        written = memory.cat(memory.find(f"{place}/less"))
        assert len(written) == 7 and not any(b"secret" in data for data in written.values())
    finally:
        memory.rm(place, recursive=True)


def test_faults_are_reported_together_before_anything_is_written(coco, capsys):
    source = shutil.copytree(coco, Path("my private place/shapes").resolve())
    (source / "train/train1.jpg").unlink()
    Image.new("RGB", (50, 50)).save(source / "val/val2.jpg")
    args = ["convert", source, "--out", "out", *CAMERA_OPTIONS]
    message = refusal(capsys, *args)
    assert all(word in message for word in ("train1.jpg", "val2.jpg", "--skip-bad"))
    assert not Path("out").exists()

    assert fddb360(*args, "--skip-bad") == 0
    first, second = json.loads(Path("out/manifest.json").read_text())["skipped"]
    assert "train1.jpg" in first and "val2.jpg" in second
    assert sum(shard.photos for shard in verify("out").manifest.shards) == 15
    for data in contents(Path("out")).values():
        assert b"private" not in data and Path.cwd().name.encode() not in data


def test_the_tally_follows_every_photo_and_object_to_the_frames(coco, capsys):
    source = shutil.copytree(coco, Path("shapes").resolve())
    break_pixels(source / "val/val3.jpg")
    file = source / "annotations/instances_train.json"
    labels = json.loads(file.read_text())
    speck = {"id": 999, "image_id": 0, "category_id": 17, "bbox": [80, 60, 2, 2]}
    file.write_text(json.dumps(labels | {"annotations": [*labels["annotations"], speck]}))
    assert fddb360("convert", source, "--out", "out", "--skip-bad", *CAMERA_OPTIONS) == 0

    store = verify("out")
    tally, rows = store.manifest.tally, list(store.rows("all"))
    truth, regions = (
        {pair for row in rows for pair in zip(*map(row[kind].get, ORIGIN), strict=True)}
        for kind in ("objects", "ignored")
    )
    assert ("train0", 3) in regions - truth
    assert (tally.found["photo"], tally.found["object"]) == (17, 52)
    assert +tally.fates["photo"] == {"used": 16, "the photo cannot be decoded": 1}
    assert +tally.fates["object"] == +Counter(
        {
            "used": len(truth),
            "kept as ignored regions": len(regions - truth),
            "the photo cannot be decoded": 3,
            "no frame shows it": 49 - len(truth | regions),
        }
    )
    printed, card = capsys.readouterr().out, Path("out/README.md").read_text("utf-8")
    for text in (printed, card):
        assert "17 photos: 16 used" in text and "3 left out: the photo cannot be decoded" in text


def test_a_photo_that_changes_and_keeps_its_length_is_converted_again():
    source = make_coco("shapes", {"train": 2, "val": 2})
    photo = source / "val/val1.jpg"
    Image.new("RGB", (160, 120), "white").save(photo, "BMP")
    train, val = convert(source, "out", camera=CAMERA).manifest.shards
    Image.new("RGB", (160, 120), "black").save(photo, "BMP")
    kept, redacted = convert(source, "out", camera=CAMERA).manifest.shards
    assert kept == train and redacted.image_digest != val.image_digest
    assert len(shards("out")) == 2


def test_val_divides_train_and_leaves_a_test_split_alone():
    source = make_coco("shapes", {"train": 8, "test": 3})
    store = convert(source, "out", camera=CAMERA, val=0.25, groups="image")
    photos = {shard.split: shard.photos for shard in store.manifest.shards}
    assert photos == {"train": 6, "test": 3, "val": 2}


def test_a_run_inside_its_source_does_not_read_its_own_shards(converted):
    source = shutil.copytree(converted / "data", Path("rows/data").resolve()).parent
    out = source / "fisheye"
    args = ["convert", source, "--out", out, "--workers=1", "--box-format=xywh", *CAMERA_OPTIONS]
    assert run_after(die_at_step(7, out), *args).returncode == 9
    assert len(shards(out)) == 1
    for _ in range(2):
        assert fddb360(*args) == 0
        assert verify(out).manifest.source["photos"] == open_store(converted).count("all")


def test_a_photo_that_does_not_decode_stops_the_run_which_goes_on_without_it(coco, capsys):
    source = shutil.copytree(coco, Path("shapes").resolve())
    break_pixels(source / "val/val3.jpg")
    args = ["convert", source, "--out", "out", "--workers", 1, *CAMERA_OPTIONS]
    message = refusal(capsys, *args)
    assert "val3.jpg" in message and "--skip-bad" in message
    (train,) = Path("out/data").iterdir()
    made = train.stat().st_mtime_ns
    assert "with other settings" in refusal(capsys, *args, "--seed", 1)

    assert fddb360(*args, "--skip-bad") == 0
    assert train.stat().st_mtime_ns == made
    manifest = verify("out").manifest
    assert [shard.photos for shard in manifest.shards] == [12, 4]
    (fault,) = manifest.left_out
    assert "val3.jpg" in fault and Path.cwd().name not in fault


@pytest.mark.parametrize("step", [3, 6, 11, 14, 15])
def test_a_killed_run_does_not_half_load_and_goes_on(coco, converted, step):
    import datasets

    out = Path("out").resolve()
    args = ["convert", coco, "--out", out, "--workers", 1, *CAMERA_OPTIONS]
    assert run_after(die_at_step(step, out), *args).returncode == 9
    if list(out.glob("data/*")):
        try:
            streams = datasets.load_dataset(str(out), streaming=True)
        except FileNotFoundError as error:
            assert "unfinished" in str(error)
        else:
            assert {name: len([*rows]) for name, rows in streams.items()} == verify(
                converted
            ).splits
    assert fddb360(*args) == 0
    assert contents(out).keys() == contents(converted).keys()
    assert verify(out).manifest.shards == open_store(converted).manifest.shards


def test_opening_a_killed_run_says_to_run_it_again(coco):
    out = Path("out").resolve()
    args = ["convert", coco, "--out", out, "--workers", 1, *CAMERA_OPTIONS]
    assert run_after(die_at_step(6, out), *args).returncode == 9
    with pytest.raises(Fddb360Error, match="`convert` stopped early there, run it again"):
        open_store(out)


def test_a_full_disk_is_a_clear_error(coco):
    args = ["convert", coco, "--out", "out", *CAMERA_OPTIONS]
    done = run_after(resource_limit("RLIMIT_FSIZE", 5000), *args)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "cannot write in" in done.stderr


def test_the_same_call_changes_nothing_or_repairs_and_keeps_the_cards_words(coco, copy, capsys):
    with (copy / "README.md").open("a") as card:
        card.write("\nMy own words.\n")
    before, (train, val) = contents(copy), open_store(copy).files("all")
    made = train.stat().st_mtime_ns
    convert(shutil.copytree(coco, "moved"), copy, camera=CAMERA)
    assert contents(copy) == before

    val.write_bytes(val.read_bytes().replace(b"val", b"vol"))
    (copy / "croissant.json").unlink()
    assert "fddb360 convert" in refusal(capsys, "verify", "--dataset", copy)
    with pytest.raises(Fddb360Error, match=val.name):
        open_store(copy).annotations("val")
    convert(coco, copy, camera=CAMERA)
    assert (contents(copy), train.stat().st_mtime_ns) == (before, made)

    (copy / "manifest.json").write_text('{"format": "fddb360", "format_version": 2}')
    assert "fddb360 convert" in refusal(capsys, "verify", "--dataset", copy)
    assert convert(coco, copy, camera=CAMERA).files("all") == [train, val]


def test_nothing_of_the_users_is_replaced(coco, copy, demo_source, demo_dataset, capsys):
    built, other = shutil.copytree(demo_dataset, Path("built")), make_coco("other", {"train": 2})
    before = contents(Path())
    for words, args in {
        "another --camera": [coco, "--out", copy],
        "another --views and --seed": [
            coco,
            "--out",
            copy,
            *CAMERA_OPTIONS,
            "--views=2",
            "--seed=1",
        ],
        "other photos or labels": [other, "--out", copy, *CAMERA_OPTIONS],
        "`fddb360 build` made": [coco, "--out", built],
        "not a dataset's": [other, "--out", other],
        "part of the dataset": [coco, "--out", copy / "data/inner"],
    }.items():
        assert words in refusal(capsys, "convert", *args)
    with pytest.raises(Fddb360Error, match="`fddb360 convert` made"):
        build(demo_source, copy, custom=True)
    assert contents(Path()) == before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"camera": "equidistant:180"}, "takes a Camera"),
        ({"val": 20}, "between 0 and 1"),
        ({"val": 0.2}, "has the splits train, val"),
        ({"groups": "image"}, "needs val="),
        ({"views": 0}, "views="),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:9"}, "not both"),
    ],
)
def test_bad_arguments_are_named(coco, options, words):
    with pytest.raises(Fddb360Error, match=words):
        convert(coco, "out", **options)
    assert not Path("out").exists()


def test_work_past_the_limit_is_refused(coco, monkeypatch):
    monkeypatch.setattr("fddb360_datasets.limits.CONVERTED_VIEWS", 33)
    with pytest.raises(Fddb360Error, match="17 photos in 2 views pass the limit of 33"):
        convert(coco, "out", views=2)


def test_a_large_split_has_no_more_shards_than_the_hub_takes(coco, monkeypatch):
    monkeypatch.setattr(planning, "SHARD_SIZES", {"paper": (1, 1)})
    monkeypatch.setattr(planning, "MOST_SHARDS", 5)
    manifest = convert(coco, "out").manifest
    assert [shard.photos for shard in manifest.shards] == [3, 3, 3, 3, 1, 1, 1, 1, 1]


def test_the_store_names_what_it_lacks(converted):
    store = open_store(converted)
    with pytest.raises(Fddb360Error, match=r"no split 'test'\. Use train, val or all"):
        store.annotations("test")
    with pytest.raises(Fddb360Error, match="needs the folds"):
        store.folds_of("fold_1")


def test_samples_of_a_built_dataset_are_its_rows(awkward_dataset):
    store = open_store(awkward_dataset)
    for sample, row in zip(store.samples("cv_1"), store.rows([1, 2]), strict=True):
        assert (sample.split, sample.image.jpeg) == (f"fold_{row['fold']}", row["image"])
        assert sample.objects.boxes.tolist() == row["objects"]["bbox"]


def test_show_draws_the_frames_of_a_photo(converted, capsys):
    assert fddb360("show", "val3", "--dataset", converted, "--out", "sheet.png") == 0
    assert Image.open("sheet.png").size[1] < 700
    assert "The nearest is val3" in refusal(capsys, "show", "val33", "--dataset", converted)


def test_augment_moves_every_column_with_the_pixels(converted):
    import datasets

    rows = datasets.load_dataset(str(converted), split="train", cache_dir="hf")
    seen = 0
    for row in rows.with_transform(Augment(seed=1)):
        pixels, objects = np.asarray(row["image"]), row["objects"]
        assert len({*map(len, objects.values())}) == len({*map(len, row["ignored"].values())}) == 1
        for (x, y, flag), polygons in zip(
            objects["keypoints"], objects["segmentation"], strict=True
        ):
            if flag:
                points = np.reshape(polygons[0], (-1, 2))
                assert (points.min(0) < (x, y)).all() and (points.max(0) > (x, y)).all()
                assert pixels[int(y), int(x)].argmax() == 0
                seen += 1
    assert seen >= 8
