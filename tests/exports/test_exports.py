import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
import supervision as sv
import yaml
from PIL import Image
from pycocotools.coco import COCO

from fddb360_datasets import Fddb360Error, Objects, build, export
from fddb360_datasets.cli.official import main as fddb_evaluate
from fddb360_datasets.formats.labels import coco as coco_format
from fddb360_datasets.formats.labels import voc
from fddb360_datasets.formats.labels.fddb import format_regions
from fddb360_datasets.geometry.labels import Classes
from fddb360_datasets.store.naming import file_stem
from fddb360_datasets.store.reading import open_store
from fddb360_datasets.store.splits import CROSS_VALIDATION
from tests.formats.made import batch
from tests.support import contents, die_at_step, fddb360, refusal, resource_limit, run_after

READERS = {
    "coco": lambda d: sv.DetectionDataset.from_coco(f"{d}/images", f"{d}/annotations.json"),
    "yolo": lambda d: sv.DetectionDataset.from_yolo(
        f"{d}/images", f"{d}/labels", f"{d.parent}/data.yaml"
    ),
    "voc": lambda d: sv.DetectionDataset.from_pascal_voc(f"{d}/JPEGImages", f"{d}/Annotations"),
}


@pytest.fixture(params=["demo_dataset", "real_dataset"])
def store(request):
    yield open_store(request.getfixturevalue(request.param))
    shutil.rmtree("out", ignore_errors=True)


@pytest.mark.parametrize("format", READERS)
def test_supervision_reads_the_stores_names_bytes_and_boxes(format, store):
    # supervision draws every outline as a mask, which takes gigabytes for a real training part.
    split = "cv_2" if store.manifest.custom else "fold_1"
    out = export(format, "out", store.folder, split)
    for part, folds in CROSS_VALIDATION.get(split, {split: [1]}).items():
        found = READERS[format](out / part)
        paths = {Path(path).stem: path for path in found.image_paths}
        for row in store.rows(folds):
            path = paths.pop(file_stem(row["name"]))
            assert Path(path).read_bytes() == row["image"]
            corners = sv.xywh_to_xyxy(np.reshape(row["objects"]["bbox"], (-1, 4)))
            tolerance = 1.5 if format == "voc" else 1e-4
            np.testing.assert_allclose(found.annotations[path].xyxy, corners, atol=tolerance)
        assert not paths
        assert found.classes == ["face"]


def test_pycocotools_reads_the_ids_and_boxes(store):
    coco = COCO(export("coco", "out", store.folder) / "all/annotations.json")
    rows = store.annotations(store.folds_of("all")).to_pylist()
    assert coco.getImgIds() == [row["image_id"] for row in rows]
    assert min(coco.getAnnIds()) == 1
    for row in rows:
        faces = coco.loadAnns(coco.getAnnIds(row["image_id"]))
        for key, column in [("id", "id"), ("bbox", "bbox")]:
            assert [face[key] for face in faces] == row["objects"][column]
        assert [face["segmentation"] for face in faces] == [[o] for o in row["objects"]["outline"]]
    for face in coco.loadAnns(coco.getAnnIds()[:30]):
        outline = shapely.Polygon(np.reshape(face["segmentation"], (-1, 2)))
        assert coco.annToMask(face).sum() == pytest.approx(outline.area, rel=0.05)


def test_voc_has_whole_pixels_inside_the_image():
    boxes = [[9.5, 19.4, 30, 40.2], [0, 0, 100, 80], [99.8, 79.9, 0.2, 0.1], [5.1, 5.1, 0.1, 0.1]]
    sample = batch(Objects(np.array(boxes)), (100, 80))
    voc.write(Path.cwd(), [sample], Classes(("R&D",), (0,)), "label")
    root = ElementTree.parse("Annotations/a.xml")
    corners = [[int(corner.text) for corner in box] for box in root.iter("bndbox")]
    assert corners == [[11, 20, 40, 60], [1, 1, 100, 80], [100, 80, 100, 80], [6, 6, 6, 6]]
    assert root.findtext("object/name") == "R&D"


def test_coco_numbers_bare_boxes_from_one():
    objects = Objects(np.array([[1.0, 2, 3, 4], [5, 6, 7, 8]]), classes=np.array([1, 0]))
    samples = [batch(objects, (20, 20), key, n) for n, key in enumerate('a"')]
    coco_format.write(Path.cwd(), samples, Classes(("cat", "dog"), (1, 2)), "label")
    faces = COCO("annotations.json").dataset["annotations"]
    assert [(f["id"], f["category_id"]) for f in faces] == [(1, 2), (2, 1), (3, 2), (4, 1)]


def test_both_evaluators_agree_on_the_fddb_export(store):
    part = export("fddb", "out", store.folder) / "all"
    random, detections = np.random.default_rng(0), {}
    for row in store.annotations(store.folds_of("all")).to_pylist():
        boxes = np.reshape(row["objects"]["bbox"] * 2, (-1, 4))
        boxes *= random.uniform(0.7, 1.3, boxes.shape)
        detections[file_stem(row["name"])] = np.c_[boxes, random.random(len(boxes))].round(2)
    Path("d.txt").write_text(format_regions(detections))
    inputs = f"-a {part}/annotations.txt -l {part}/list.txt -i {part}/images/ -d d.txt -r official"
    assert fddb_evaluate(inputs.split()) == 0
    assert fddb360("evaluate", "d.txt", "--dataset", store.folder, "--roc", "ours") == 0
    for curve in ("DiscROC.txt", "ContROC.txt"):
        assert Path(f"ours{curve}").read_bytes() == Path(f"official{curve}").read_bytes()
        assert len(Path(f"ours{curve}").read_text().splitlines()) > 50


@pytest.mark.parametrize(
    ("split", "train", "val"),
    [("cv_1", "train/images", "test/images"), ("fold_3", None, "fold_3/images")],
)
def test_data_yaml_never_trains_on_the_test_part(split, train, val, demo_dataset):
    data = yaml.safe_load((export("yolo", "out", demo_dataset, split) / "data.yaml").read_text())
    assert data == {"train": train, "val": val, "names": {0: "face"}}


def test_names_stay_text_in_xml(demo_source):
    Path("source").mkdir()
    shutil.copy(demo_source / "originalPics/demo/portrait_1.jpg", "source/R&D é.jpg")
    Path("source/FDDB-fold-01-ellipseList.txt").write_text("R&D é\n1\n69 47 1.6 132 102 1", "utf-8")
    out = export("voc", "out", build("source", "built", custom=True).folder)
    assert Path(READERS["voc"](out / "all").image_paths[0]).name == "R&D é_fisheye_1.jpg"


def test_a_changed_image_is_never_exported(demo_dataset, capsys):
    file = next(Path(shutil.copytree(demo_dataset, "built")).glob("data/fold_3-*"))
    data = file.read_bytes()
    file.write_bytes(data[:9000] + b"xx" + data[9002:])
    args = ["export", "--format", "coco", "--dataset", "built", "--out", "out"]
    assert file.name in refusal(capsys, *args)
    assert [path.name for path in Path().iterdir()] == ["built"]


def test_only_an_untouched_export_is_replaced(demo_dataset, capsys):
    export("coco", "out", demo_dataset)
    export("yolo", "out", demo_dataset)
    assert json.loads(Path("out/export.json").read_text())["format"] == "yolo"
    assert not Path("out/all/annotations.json").exists()
    moved = next(Path("out/all/images").iterdir())
    moved.rename(Path("out/all", moved.name))
    before = contents(Path())
    args = ["export", "--format", "voc", "--dataset", demo_dataset, "--out"]
    assert "would be lost" in refusal(capsys, *args, "out")
    assert "a new folder" in refusal(capsys, *args, "out/all")
    assert "part of the dataset" in refusal(capsys, *args, demo_dataset / "data" / "x")
    assert "current folder" in refusal(capsys, *args, ".")
    assert "unknown split" in refusal(capsys, *args, "new", "--split", "train")
    assert contents(Path()) == before


@pytest.mark.skipif(sys.platform == "win32", reason="sets a fault up with POSIX calls")
def test_a_killed_or_failed_export_leaves_the_earlier_one(demo_dataset):
    before = contents(export("coco", "out", demo_dataset))
    args = ["export", "--format", "voc", "--dataset", demo_dataset, "--out", "out"]
    for step in (1, 100, 200):
        assert run_after(die_at_step(step, Path.cwd()), *args).returncode == 9
        assert contents(Path("out")) == before
    full = run_after(resource_limit("RLIMIT_FSIZE", 5000), *args)
    assert full.returncode == 1
    assert "error: cannot write" in full.stderr
    assert contents(Path("out")) == before
    assert [path.name for path in Path().iterdir()] == ["out"]


@pytest.mark.parametrize("name", ["export.json", ".fddb360-files", "notes.txt"])
def test_a_file_kept_in_a_subfolder_is_not_deleted(demo_dataset, name):
    mine = export("coco", "out", demo_dataset, "fold_1") / "fold_1" / name
    mine.write_text("mine")
    with pytest.raises(Fddb360Error, match=r"would be lost.*out="):
        export("coco", "out", demo_dataset, "fold_1")
    assert mine.read_text() == "mine"


def test_a_file_saved_during_an_export_is_kept(demo_dataset, monkeypatch):
    before = contents(export("yolo", "out", demo_dataset, "fold_1"))
    save = lambda *_, **__: Path("out/notes.txt").write_text("mine")  # noqa: E731
    monkeypatch.setattr("fddb360_datasets.formats.labels.yolo.write_data_yaml", save)
    with pytest.raises(Fddb360Error, match=r"notes\.txt would be lost"):
        export("yolo", "out", demo_dataset, "fold_2")
    assert contents(Path("out")) == {**before, "notes.txt": b"mine"}


@pytest.mark.skipif(sys.platform == "win32", reason="has no modes")
def test_a_private_export_stays_private(demo_dataset):
    Path("out").mkdir(mode=0o700)
    labels = export("coco", "out", demo_dataset, "fold_1") / "fold_1/annotations.json"
    labels.chmod(0o600)
    out = export("coco", "out", demo_dataset, "fold_1")
    assert (out.stat().st_mode & 0o777, labels.stat().st_mode & 0o777) == (0o700, 0o600)


def test_one_list_gives_a_training_and_a_validation_part(demo_source, capsys):
    build(demo_source, "built", folds=[1], custom=True)
    args = ["export", "--format", "yolo", "--dataset", "built", "--out", "out"]
    assert "--split all and --val 0.2" in refusal(capsys, *args, "--split", "cv_1")
    assert fddb360(*args) == 0
    assert "--val 0.2" in capsys.readouterr().out
    assert fddb360(*args, "--split", "all", "--val", "0.2") == 0
    data = yaml.safe_load(Path("out/data.yaml").read_text())
    assert [len(list(Path("out", data[part]).iterdir())) for part in ("train", "val")] == [6, 6]


@pytest.mark.parametrize(("share", "held_out"), [(0.001, 1), (0.25, 5), (0.999, 19)])
def test_no_photo_is_in_both_parts(demo_dataset, share, held_out):
    out = export("fddb", "out", demo_dataset, val=share)
    train, val = (
        {name.rpartition("_fisheye")[0] for name in (out / part / "list.txt").read_text().split()}
        for part in ("train", "val")
    )
    assert (len(val), len(train), train & val) == (held_out, 20 - held_out, set())


@pytest.mark.parametrize("share", [0, 1, 20, float("nan"), "0.2"])
def test_val_is_a_share(demo_dataset, share):
    with pytest.raises(Fddb360Error, match="val= takes a share"):
        export("yolo", "out", demo_dataset, val=share)


def test_the_benchmark_keeps_its_own_parts(real_dataset):
    with pytest.raises(Fddb360Error, match="split='cv_1'"):
        export("yolo", "out", real_dataset, val=0.2)


def test_a_sample_has_the_pixels_that_are_exported(demo_dataset):
    sample = list(open_store(demo_dataset).samples("fold_2"))[3]
    file = export("yolo", "out", demo_dataset, "fold_2") / f"fold_2/images/{sample.key}.jpg"
    np.testing.assert_array_equal(sample.image.pixels(), Image.open(file))
