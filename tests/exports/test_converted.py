"""Exports of a converted dataset, and of tight boxes."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

from fddb360_datasets import Camera, Fddb360Error, Objects, convert, export
from fddb360_datasets.formats.labels import coco as coco_format
from fddb360_datasets.formats.labels import yolo
from fddb360_datasets.formats.labels.reading import read_labels
from fddb360_datasets.geometry.labels import Classes
from fddb360_datasets.geometry.polygons import bridged, polygon_area
from fddb360_datasets.store.reading import open_store
from tests.formats.made import annotation, batch, coco, image, photo
from tests.support import fddb360

CAMERA = Camera.ideal("equidistant", fov=180, size=(256, 256), mount="ceiling")
CATEGORIES = [
    {"id": 3, "name": "cat", "keypoints": ["left_ear", "right_ear"], "skeleton": [[1, 2]]},
    {"id": 90, "name": "../<R&D>: no"},
]
TWO_PARTS = [[30, 20, 45, 20, 45, 60, 30, 60], [50, 20, 70, 20, 70, 60]]
OBJECTS = [
    annotation([30, 20, 40, 40], segmentation=TWO_PARTS, keypoints=[35, 25, 2, 60, 25, 1]),
    annotation([20, 30, 8, 20], category_id=90),
    annotation([50, 62, 2, 1], segmentation={"size": [80, 100], "counts": [4062, 1, 79, 1, 3857]}),
    annotation([72, 30, 9, 9], segmentation=[[72, 30, 81, 30, 81, 39]], iscrowd=1),
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root = tmp_path_factory.mktemp("converted")
    for split, mode in {"train": "RGB", "valid": "L", "test": "CMYK"}.items():  # so, no copies
        photo(*(root / f"set/{split}/{number}.jpg" for number in range(3)), mode=mode)
        objects = [entry | {"image_id": number} for number in range(3) for entry in OBJECTS]
        images = [image(number, f"../../{number}.jpg") for number in range(3)]
        coco(objects, images, CATEGORIES, root / f"set/{split}/_annotations.coco.json")
    return convert(root / "set", root / "out", camera=CAMERA, workers=1)


def pairs(store, labels):
    """Each stored image's objects, and those read back from its export."""
    stored = {sample.key: sample.objects for sample in store.samples("all")}
    assert sorted(Path(key).name for key in labels.keys) == sorted(stored)
    assert labels.classes.names == store.classes.names
    return [(stored[Path(sample.key).name], sample.objects) for sample in labels]


@pytest.mark.slow
def test_pycocotools_reads_classes_masks_keypoints_and_crowds(store):
    found = COCO(export("coco", "out", store.folder) / "valid/annotations.json")
    assert [(c["id"], c["name"]) for c in found.cats.values()] == [(3, "cat"), (90, "../<R&D>: no")]
    assert found.cats[3]["skeleton"] == [[1, 2]]
    assert {entry["iscrowd"] for entry in found.anns.values()} == {0, 1}
    for sample in store.samples("valid"):
        objects, entries = sample.objects, found.imgToAnns[sample.id]
        assert [entry["bbox"] for entry in entries] == objects.boxes.tolist()
        assert [entry["category_id"] for entry in entries] == [(3, 90)[c] for c in objects.classes]
        assert [entry["iscrowd"] for entry in entries] == objects.ignored.tolist()
        for entry, points, parts in zip(entries, objects.keypoints, objects.segments, strict=True):
            assert entry["keypoints"] == points.ravel().tolist()
            assert entry["num_keypoints"] == (points[:, 2] > 0).sum()
            area = found.annToMask(entry).sum()
            assert not parts or area == pytest.approx(entry["area"], rel=0.1, abs=6)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["coco", "voc", "yolo", "yolo-seg", "yolo-pose", "yolo-obb"])
def test_an_export_reads_back(store, format):
    labels = read_labels(export(format, "out", store.folder))
    assert [path.name for path in Path().iterdir()] == ["out"]
    assert len(labels.splits) == 3
    for stored, found in pairs(store, labels) if format != "voc" else []:
        stored = stored if format == "coco" else stored[~stored.ignored]
        assert found.classes.tolist() == stored.classes.tolist()
        if format == "yolo-obb":
            np.testing.assert_allclose(found.polygons, stored.polygons, atol=1e-3)
        elif format == "yolo-seg":
            for (polygon,), parts in zip(found.segments, stored.segments, strict=True):
                whole = sum(map(polygon_area, parts)) or polygon_area(polygon)
                assert polygon_area(polygon) == pytest.approx(whole, abs=0.1)
        else:
            np.testing.assert_allclose(found.boxes, stored.boxes, atol=1e-3)
        if format in ("coco", "yolo-pose"):
            np.testing.assert_allclose(found.keypoints, stored.keypoints, atol=1e-3)


@pytest.mark.slow
def test_voc_keeps_ignored_regions_as_difficult(store):
    labels = read_labels(export("voc", "out", store.folder, "test"))
    for found, stored in zip(labels, store.samples("test"), strict=True):
        assert found.objects.ignored.tolist() == stored.objects.ignored.tolist()
        np.testing.assert_allclose(found.objects.boxes, stored.objects.boxes, atol=1)


@pytest.mark.slow
def test_data_yaml_has_the_splits_and_the_keypoints(store, capsys):
    assert (
        fddb360("export", "--format", "yolo-pose", "--dataset", store.folder, "--out", "out") == 0
    )
    ignored = sum(sample.objects.ignored.sum() for sample in store.samples("all"))
    assert f"warning: left out {ignored} ignored regions" in capsys.readouterr().err
    with pytest.warns(UserWarning, match=f"left out {ignored} ignored regions"):
        record = json.loads((export("yolo", "boxes", store.folder) / "export.json").read_text())
    assert sum(record["ignored_regions_left_out"].values()) == ignored
    data = yaml.safe_load(Path("out/data.yaml").read_text())
    assert [data[key] for key in ("train", "val", "test")] == [
        "train/images",
        "valid/images",
        "test/images",
    ]
    assert (data["kpt_shape"], data["flip_idx"]) == ([2, 3], [1, 0])


@pytest.mark.slow
def test_what_a_dataset_lacks_is_refused(store, demo_dataset):
    for format, folder, options, cause in [
        ("fddb", store.folder, {}, "several classes"),
        ("coco", store.folder, {"val": 0.2}, "to `convert`"),
        ("coco", store.folder, {"split": "../x"}, "train"),
        ("coco", store.folder, {"protocol": "tight"}, "for a built dataset"),
        ("coco", demo_dataset, {"protocol": "loose"}, "paper or tight"),
        ("yolo-pose", demo_dataset, {}, "no keypoints"),
    ]:
        with pytest.raises(Fddb360Error, match=cause):
            export(format, "out", folder, **options)
    assert not Path("out").exists()


@pytest.mark.slow
def test_tight_boxes_bound_the_outlines_and_cut_faces_are_crowds(demo_dataset):
    out = export("coco", "out", demo_dataset, protocol="tight")
    found, cut = COCO(out / "all/annotations.json"), 0
    for row in open_store(demo_dataset).annotations("all").to_pylist():
        outlines = np.reshape(row["objects"]["outline"], (-1, 32, 2))
        tight = np.hstack([outlines.min(axis=1), np.ptp(outlines, axis=1)]).tolist()
        expected = [(box, 0) for box in tight] + [(box, 1) for box in row["cut_faces"]["bbox"]]
        assert [(e["bbox"], e["iscrowd"]) for e in found.imgToAnns[row["image_id"]]] == expected
        cut += len(row["cut_faces"]["bbox"])
    assert cut and len(found.anns) == len(found.dataset["annotations"])
    assert json.loads((out / "export.json").read_text())["protocol"] == "tight"


@pytest.mark.slow
def test_a_faces_rotated_box_holds_its_outline(demo_dataset):
    labels = read_labels(export("yolo-obb", "out", demo_dataset, "fold_1"))
    stored = {sample.key: sample.objects for sample in open_store(demo_dataset).samples("fold_1")}
    for sample in labels:
        for box, outline in zip(sample.objects.polygons, stored[sample.key].outlines, strict=True):
            depths = [
                cv2.pointPolygonTest(box.astype("f"), point, True) for point in outline.tolist()
            ]
            assert min(depths) == pytest.approx(0, abs=0.01)
            assert polygon_area(box) < 1.4 * polygon_area(outline)


@pytest.mark.parametrize("points", [[], [[5, 5]], [[5, 5], [6, 5]], [[5, 5]] * 3])
@pytest.mark.parametrize("ignored", [False, True])
def test_a_mask_of_a_pixel_or_two_breaks_nothing(points, ignored):
    segments = [[np.array(points, float).reshape(-1, 2)]]
    objects = Objects(np.array([[5.0, 5, 2, 1]]), ignored=np.array([ignored]), segments=segments)
    sample, classes = batch(objects, (20, 10)), Classes(("cat",), (1,))
    coco_format.write(Path.cwd(), [sample], classes, "label")
    found = COCO("annotations.json")
    assert found.annToMask(found.anns[1]).sum() == (0 if len(points) == 3 else 2)
    assert all(len(yolo.ROWS[format](sample)[0]) >= 6 for format in ("yolo-seg", "yolo-obb"))


@given(
    st.lists(
        st.lists(st.tuples(*[st.integers(-9000, 9000)] * 2), min_size=3, max_size=5),
        min_size=1,
        max_size=3,
    )
)
def test_polygons_are_written_exactly(sixteenths):
    parts = [np.array(polygon) / 16 for polygon in sixteenths]
    sample = batch(Objects(np.ones((1, 4)), segments=[parts]), (9, 9))
    coco_format.write(Path.cwd(), [sample], Classes(("cat",), (1,)), "label")
    (entry,) = json.loads(Path("annotations.json").read_text())["annotations"]
    assert entry["segmentation"] == [polygon.ravel().tolist() for polygon in parts]


@pytest.mark.slow
def test_parts_are_joined_at_their_nearest_points():
    square = np.array([[0.0, 0], [2, 0], [2, 2], [0, 2]])
    whole = bridged(*[square, square + np.array([5, 3])])
    assert polygon_area(whole) == 8
    assert np.hypot(*np.diff(whole, axis=0).T).max() == np.hypot(3, 1)


@pytest.mark.slow
@pytest.mark.parametrize("camera", [CAMERA, None])
def test_a_sources_rotated_box_keeps_its_turn(camera):
    photo("set/a.jpg")
    store = convert(coco([annotation([50, 40, 60, 6, 40])]), "out", camera=camera, workers=1)
    found = [sample.objects for sample in store.samples("all") if len(sample.objects)]
    assert found
    for objects in found:
        assert polygon_area(objects.polygons[0]) < 2 * polygon_area(objects.segments[0][0])
