import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import supervision as sv
import yaml
from pycocotools.coco import COCO

from fddb360_datasets import build, export
from fddb360_datasets.cli.official import main as fddb_evaluate
from fddb360_datasets.formats.fddb import format_regions
from fddb360_datasets.store.reading import open_store
from fddb360_datasets.store.schema import file_stem
from fddb360_datasets.store.splits import CROSS_VALIDATION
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
    out = export(format, "out", store.folder, "cv_2")
    for part, folds in CROSS_VALIDATION["cv_2"].items():
        found = READERS[format](out / part)
        paths = {Path(path).stem: path for path in found.image_paths}
        for row in store.rows(folds):
            path = paths.pop(file_stem(row["name"]))
            assert Path(path).read_bytes() == row["image"]
            least = [0, 0, 1, 1] if format == "voc" else 0  # VOC has no box under a pixel
            corners = sv.xywh_to_xyxy(np.reshape(row["objects"]["bbox"], (-1, 4)).clip(least))
            np.testing.assert_allclose(found.annotations[path].xyxy, corners, atol=1e-4)
        assert not paths
        assert found.classes == ["face"]


def test_pycocotools_reads_the_ids_and_boxes(store):
    coco = COCO(export("coco", "out", store.folder) / "all/annotations.json")
    rows = store.annotations(store.folds_of("all")).to_pylist()
    assert coco.getImgIds() == [row["image_id"] for row in rows]
    assert min(coco.getAnnIds()) == 1
    for row in rows:
        boxes = [face["bbox"] for face in coco.loadAnns(coco.getAnnIds(row["image_id"]))]
        assert boxes == row["objects"]["bbox"]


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
    assert "changed since" in refusal(capsys, *args, "out")
    assert "new or empty folder" in refusal(capsys, *args, "out/all")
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
