"""What Ultralytics writes scores as its boxes do. Its models are built from YAML, untrained."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from ultralytics import YOLO

from fddb360_datasets import Camera, Fddb360Error, convert, evaluate, export

TASKS = {"yolo": "", "yolo-seg": "-seg", "yolo-pose": "-pose", "yolo-obb": "-obb"}
NAMES = {0: "cat", 1: "dog"}
SETTINGS = {"imgsz": 128, "rect": False, "conf": 0.001, "max_det": 12, "verbose": False}


def untrained(task):
    """With its batch norms fitted to the photos, so that its boxes and scores follow the image."""
    torch.manual_seed(0)
    config = yaml.safe_load(yaml.safe_dump(YOLO(f"yolo11n{TASKS[task]}.yaml").model.yaml))
    Path("model.yaml").write_text(yaml.safe_dump(config | {"nc": 2, "kpt_shape": [3, 3]}))
    model = YOLO("model.yaml")
    for layer in model.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    model.model.train()(torch.nn.functional.pad(noise_photos(), (0, 0, 16, 16), value=114 / 255))
    for box_head, class_head in zip(
        model.model.model[-1].cv2, model.model.model[-1].cv3, strict=True
    ):
        box_head[-1].bias.data[:] = -torch.arange(16.0).repeat(4)  # boxes of a few cells
        class_head[-1].bias.data[:] = -4
    model.model.eval().names = NAMES
    model.save("model.pt")
    return YOLO("model.pt")


def noise_photos():
    """Saves them, and returns them as a batch."""
    coarse = np.random.default_rng(0).integers(0, 256, (4, 12, 16, 3), np.uint8)
    batch = coarse.repeat(8, axis=1).repeat(8, axis=2)
    Path("plain/images/val").mkdir(parents=True)
    for name, pixels in zip(("007", "12", "b", "c.v2"), batch, strict=True):  # `val` numbers two
        Image.fromarray(pixels).save(f"plain/images/val/{name}.png")
    return torch.from_numpy(batch).permute(0, 3, 1, 2) / 255


def label_as_predicted(model, task):
    """YOLO labels that are half of the model's own predictions, so that it has hits and misses."""
    for result in model.predict("plain/images/val", **SETTINGS):
        Path("plain/labels/val").mkdir(parents=True, exist_ok=True)
        result.save_txt(file := Path(f"plain/labels/val/{Path(result.path).stem}.txt"))
        rows = [np.array(line.split(), float) for line in file.read_text().splitlines()[::2]]
        rows = [[int(row[0]), *row[1:].clip(0, 1)] for row in rows]
        if task == "yolo-pose":
            rows = [[*row[:5], *[row[1], row[2], 2] * 3] for row in rows]
        file.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    Path("plain/images/none").mkdir()
    data = {"train": "images/none", "val": "images/val", "names": NAMES}
    data |= {"kpt_shape": [3, 3]} if task == "yolo-pose" else {}
    Path("plain/data.yaml").write_text(yaml.safe_dump(data))


def assert_alike(result, expected):
    assert len(expected.detections.scores) > 5
    assert result.detections.image.tolist() == expected.detections.image.tolist()
    assert result.detections.classes.tolist() == expected.detections.classes.tolist()
    shapes = result.detections.shapes, expected.detections.shapes
    if shapes[0].shape[1] == 8:  # corners, which may start anywhere
        shapes = (np.sort(each.reshape(-1, 4, 2), axis=1) for each in shapes)
    np.testing.assert_allclose(*shapes, atol=0.01)
    assert result.ap == pytest.approx(expected.ap, abs=0.02)


def around_masks(result):
    """A segment's row has no box, so its box is the bounds of its points."""
    kept = [(p, box) for p, box in zip(result.masks.xy, result.boxes, strict=True) if len(p) > 2]
    return {
        "boxes": [[*points.min(axis=0), *points.max(axis=0)] for points, _ in kept],
        "scores": [box.conf.item() for _, box in kept],
        "labels": [NAMES[int(box.cls)] for _, box in kept],
    }


def validated(model, data):
    """The file that `val` writes, and the same boxes as plain COCO results with names."""
    metrics = model.val(
        data=data, save_json=True, plots=False, workers=0, project=Path.cwd(), **SETTINGS
    )
    file = Path(metrics.save_dir, "predictions.json")
    plain = [
        {
            "image_id": each["file_name"],
            "category": NAMES[each["category_id"] - 1],
            "bbox": each.get("bbox") or [*each["rbox"][:4], np.degrees(each["rbox"][4])],
            "score": each["score"],
        }
        for each in json.loads(file.read_text())
    ]
    return file, plain


@pytest.mark.parametrize("exported", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_its_files_score_as_its_boxes_do(task, exported):
    label_as_predicted(model := untrained(task), task)
    data, truths = Path("plain/data.yaml"), [{"truth": "plain", "split": "val"}]
    if exported:
        camera = Camera.ideal("equidistant", 180, (128, 128), mount="ceiling")
        convert("plain", "store", camera=camera, workers=1)
        data = export(task, "exported", "store") / "data.yaml"
        truths = [{"dataset": "store"}, {"truth": "exported", "split": "val"}]
    folder = data.parent / yaml.safe_load(data.read_text())["val"]
    saving = {"save_txt": True, "project": Path.cwd(), **SETTINGS}
    results = model.predict(folder, save_conf=True, name="scored", **saving)
    outputs = {each.path: around_masks(each) if each.masks else each for each in results}
    file, plain = validated(model, data)
    for truth in truths:
        from_python = evaluate(outputs, **truth)
        assert_alike(evaluate("scored/labels", **truth), from_python)
        assert_alike(evaluate(file, **truth), evaluate(plain, **truth))
        assert exported or (from_python.ap > 0.1 and evaluate(file, **truth).ap > 0.1)
    model.predict(folder, save_conf=False, name="unscored", **saving)
    with pytest.raises(Fddb360Error, match="save_conf=True"):
        evaluate("unscored/labels", **truths[0])
