"""Made-up detections, and writers of the four formats that share no code with the readers."""

import json
from pathlib import Path

import numpy as np

FORMATS = ("text", "folds", "coco", "csv", "yolo")


def faces_of(truth):
    return {name: truth.faces[truth.face_image == i] for i, name in enumerate(truth.names)}


def sizes_of(truth):
    return dict(zip(truth.names, map(tuple, truth.sizes.tolist()), strict=True))


def detect(truth, seed=0, noise=0.08):
    """Noisy copies of the faces, some twice, and a stray box an image. Corners are half pixels."""
    random, detections = np.random.default_rng(seed), {}
    for (name, faces), size in zip(faces_of(truth).items(), truth.sizes, strict=True):
        boxes = np.vstack([faces, faces[:1]])
        boxes = np.abs(boxes + random.normal(0, noise, boxes.shape) * np.tile(boxes[:, 2:], 2))
        boxes = np.vstack([boxes, random.uniform(0.05, [0.7, 0.7, 0.3, 0.3]) * size[0]])
        scores = random.random(len(boxes)).round(2)
        detections[name] = np.column_stack([(boxes * 2).round() / 2, scores])
    return detections


def line(row, separator=" "):
    return separator.join(map(str, row))


def as_text(detections):
    return "".join(
        f"{name}\n{len(rows)}\n" + "".join(line(row) + "\n" for row in rows)
        for name, rows in detections.items()
    )


def write(kind, detections, truth, spell=str, raw=False):
    """Write `found.*` or `found/`. With `raw`, YOLO's numbers are not converted."""
    spelled = {spell(name): np.asarray(rows).tolist() for name, rows in detections.items()}
    index = [truth.names.index(name) if name in truth.names else 0 for name in detections]
    path = Path({"text": "found.txt", "coco": "found.json", "csv": "found.csv"}.get(kind, kind))
    if kind == "text":
        path.write_text(as_text(spelled))
    elif kind == "csv":
        rows = [f"{name},{line(row, ',')}\n" for name, rows in spelled.items() for row in rows]
        path.write_text("name,x,y,w,h,score\n" + "".join(rows))
    elif kind == "coco":
        ids = [
            int(truth.image_ids[i]) if name == truth.names[i] else name
            for i, name in zip(index, spelled, strict=True)
        ]
        entries = [
            json.dumps({"image_id": image_id, "category_id": 1, "bbox": row[:4], "score": row[4]})
            for image_id, rows in zip(ids, spelled.values(), strict=True)
            for row in rows
        ]
        path.write_text("[\n" + ",\n".join(entries) + "\n]\n")
    elif kind == "folds":
        path.mkdir()
        for i, (name, rows) in zip(index, spelled.items(), strict=True):
            with (path / f"fold-{truth.folds[i]:02}-out.txt").open("a") as file:
                file.write(as_text({name: rows}))
    else:
        path.mkdir()
        for i, (name, rows) in zip(index, spelled.items(), strict=True):
            side = int(truth.sizes[i, 0])
            if not raw:
                rows = [
                    [(x + w / 2) / side, (y + h / 2) / side, w / side, h / side, score]
                    for x, y, w, h, score in rows
                ]
            stem = name.replace("/", "_").replace("\\", "_")
            (path / f"{stem}.txt").write_text("".join(f"0 {line(row)}\n" for row in rows))
    return path


def files_of(path):
    return sorted(path.iterdir()) if path.is_dir() else [path]


def points(result):
    """A result's whole curve, to compare with another's."""
    curve = result.curve
    columns = curve.thresholds, curve.detections, curve.true_positives, curve.overlap_sum.round(8)
    return [column.tolist() for column in columns]
