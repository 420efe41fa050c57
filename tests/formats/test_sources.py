"""What holds for a source of any format."""

import io
import json
import os
import pickle
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import fsspec
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from fddb360_datasets import limits
from fddb360_datasets.files import claim
from fddb360_datasets.formats.labels.reading import read_labels
from fddb360_datasets.geometry.labels import Classes
from tests.formats.made import annotation, boxes, coco, image, left_out, notes, photo, refused, text


def marked(path, orientation, size=(100, 80)):
    """A photo whose stored pixels are white in the box that `annotation` has."""
    stored = Image.new("RGB", size)
    stored.paste("white", (10, 20, 40, 60))
    stored.getexif()[0x0112] = orientation
    Path(path).parent.mkdir(exist_ok=True)
    stored.save(path, exif=stored.getexif())
    return np.asfortranarray(np.asarray(stored)[..., 0] // 255)


@pytest.mark.parametrize("side", [4096, 50])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_of_the_stored_pixels_are_turned_and_reduced_with_them(
    orientation, side, monkeypatch
):
    monkeypatch.setattr(limits, "IMAGE_SIDE", side)
    rle = coco_mask.encode(marked("set/a.png", orientation))
    marked("set/b.png", 6)  # its size shows how this source was labelled
    objects = [
        annotation(segmentation={**rle, "counts": rle["counts"].decode()}, keypoints=[12, 22, 2]),
        annotation(segmentation=[[10, 20, 40, 20, 40, 60]]),
    ]
    sample = read_labels(coco(objects, [image(1, "a.png"), image(2, "b.png")]))[0]
    white, found = sample.image.pixels()[..., 0] > 127, sample.objects
    left, top, right, bottom = Image.fromarray(white).getbbox()
    assert white.shape[::-1] == sample.size
    assert found.boxes.tolist() == [[left, top, right - left, bottom - top]] * 2
    np.testing.assert_array_equal(found.masks[0], white)
    assert found.segments[1][0].min(axis=0).tolist() == [left, top]
    x, y, _ = found.keypoints[0, 0].astype(int)
    assert white[y, x]


def test_labels_of_the_upright_photo_stay():
    marked("set/a.jpg", 6), marked("set/b.jpg", 3)
    images = [image(width=80, height=100), image(2, "b.jpg")]
    labels = read_labels(coco([annotation(), annotation(image_id=2)], images))
    assert boxes(labels) == [[[10, 20, 30, 40]]] * 2
    assert labels.tally.settled[0].endswith("are taken as labelled upright.")


@pytest.mark.parametrize("mode", ["L", "CMYK"])
def test_any_jpeg_is_rgb(mode):
    photo("set/a.jpg", mode=mode)
    assert read_labels(coco())[0].image.pixels().shape == (80, 100, 3)


def test_all_faults_are_reported_together_or_skipped():
    names = ["good.jpg", "gone.jpg", "cut.jpg", "cut.png", "text.jpg", "small.jpg", "padded.jpg"]
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (80, 100, 3), np.uint8))
    for name in ("good.jpg", "cut.jpg", "cut.png", "padded.jpg"):
        noise.save(data := io.BytesIO(), "PNG" if "png" in name else "JPEG")
        whole = data.getvalue() + b"\0" * ("padded" in name)
        text(f"set/{name}", whole[:2000] if "cut" in name else whole)
    text("set/text.jpg", "404"), photo("set/small.jpg", size=(50, 40))
    images = [image(number, name) for number, name in enumerate(names)]
    source = coco([annotation(image_id=number) for number in range(7)], images)
    lines = refused(source).splitlines()
    assert lines[0] == "the source has 5 faults:"
    causes = ["gone.jpg is not in", "truncated", "cut.png", "not a JPEG", "small.jpg has 50 × 40"]
    for place, cause in enumerate(causes, 1):
        assert f"labels.json: images[{place}]: " in lines[place]
        assert cause in lines[place]
    labels = read_labels(source, skip_bad=True)
    assert (labels.keys, labels.faults) == (["good", "padded"], [*map(str.strip, lines[1:6])])


@pytest.mark.parametrize(
    "name",
    [
        "a.jpg",
        "A.JPG",
        "./a",
        "images/a.jpg",
        "C:\\Users\\x\\images\\a.jpg",
        "/mnt/x/a.jpg",
        "../../a.jpg",
    ],
)
def test_a_name_finds_its_photo_inside_the_source(name):
    photo("set/images/a.jpg"), photo("set/thumbs/a.jpg", size=(10, 8))
    sample = read_labels(coco(images=[image(1, name)]))[0]
    assert sample.image.path == Path("set/images/a.jpg").absolute()
    assert sample.key in ("a", "images/a")


def test_a_name_reaches_no_photo_outside_the_source():
    photo("private/a.jpg")
    for name in ("../../private/a.jpg", str(Path("private/a.jpg").absolute())):
        assert "is not in" in refused(coco(images=[image(1, name)], path="far/set/labels.json"))


def test_namesakes_get_keys_of_their_own():
    names = ["x/a.jpg", "y/a.jpg", "x/a.png", "x/a~1.jpg"]
    photo(*(f"set/{name}" for name in names))
    labels = read_labels(coco(images=[image(number, name) for number, name in enumerate(names)]))
    assert len({*labels.keys}) == 4
    assert [sample.image.path for sample in labels] == [
        Path("set", name).absolute() for name in names
    ]


@pytest.fixture
def masked():
    photo(*(f"set/{number}.jpg" for number in range(4)))
    objects = [
        annotation([n, 0, 5, 5], image_id=n % 3, segmentation=[[n, 0, 9, 9, 0, 9]] * (n % 4))
        for n in range(9)
    ]
    return coco(objects, [image(number, f"{number}.jpg") for number in range(4)])


def described(sample):
    polygons = [[polygon.tolist() for polygon in parts] for parts in sample.objects.segments]
    return (
        sample.key,
        sample.id,
        sample.objects.boxes.tolist(),
        polygons,
        sample.image.pixels().shape,
    )


@pytest.mark.parametrize("positions", [[2, 0], [3], []])
def test_a_subset_travels_whole(masked, positions):
    labels = read_labels(masked)
    subset = pickle.loads(pickle.dumps(labels.subset(positions)))
    assert [*map(described, subset)] == [described(labels[position]) for position in positions]
    assert Classes.from_dict(json.loads(json.dumps(asdict(labels.classes)))) == labels.classes


def test_a_subset_takes_only_its_own_shapes_to_a_worker(masked):
    sent = pickle.dumps(read_labels(masked).subset([1]))
    triangles = [np.float32([n, 0, 9, 9, 0, 9]).tobytes() for n in range(9)]
    assert [n for n, triangle in enumerate(triangles) if triangle in sent] == [1, 7]


def test_a_remote_source_reads_as_a_local_one(masked):
    address = f"memory://{Path.cwd().name}"
    fsspec.filesystem("memory").put("set", address, recursive=True)
    local, remote = read_labels("set"), read_labels(address)
    remote = pickle.loads(pickle.dumps(remote.subset(range(4))))
    assert [*map(described, remote)] == [*map(described, local)]
    assert remote.digest() == local.digest()


def test_the_digest_follows_labels_and_photos_but_not_the_folder(masked):
    digests = [read_labels("set").digest(), read_labels(shutil.copytree("set", "copy")).digest()]
    text(masked, Path(masked).read_text().replace("9, 9", "9, 8", 1))
    Image.effect_noise((100, 80), 9).save("copy/1.jpg")
    digests += [read_labels("set").digest(), read_labels("copy").digest()]
    assert digests[0] == digests[1] and len({*digests}) == 3


@pytest.mark.parametrize("limit", ["PHOTOS", "OBJECTS", "OBJECTS_PER_PHOTO", "LABEL_BYTES"])
def test_limits(masked, limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 2)
    assert " 2" in refused(masked).partition("limit")[2]


def test_labels_in_a_second_format_are_a_fault_and_our_own_outputs_are_not_read():
    photo("set/a.jpg"), text("set/a.txt", "0 .5 .5 .1 .1")
    claim(Path("set/out")), text("set/out/a.xml", "<annotation></annotation>")
    assert notes(read_labels("set"))["Folders that this package wrote, passed over"] == 1
    coco(path="set/annotations/val.json")
    assert "val.json: not read with the other YOLO labels" in refused("set")
    labels = read_labels("set", skip_bad=True)
    assert (labels.format, left_out(labels, "label file")) == ("YOLO", {"a fault": 1})


def test_a_folder_that_cannot_be_listed_is_not_taken_as_empty(monkeypatch):
    coco(path="set/train/labels.json"), coco(path="set/val/labels.json")
    scandir, locked = os.scandir, Path.cwd()

    def guarded(folder):
        if folder == locked:
            raise PermissionError(13, "Permission denied", str(folder))
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", guarded)
    assert len(read_labels(coco(), photos=False)) == 1  # photos are looked for up there too
    locked = Path("set/val").absolute()
    assert f"cannot read {locked}: Permission denied" in refused("set", photos=False)


def test_what_is_no_source_is_refused():
    photo("set/a.jpg"), text("set.zip", "PK")
    assert "holds no labels in a known format" in refused("set")
    assert "does not exist" in refused("gone")
    assert "Unpack it" in refused("set.zip")
    assert "cannot open nosuch://x" in refused("nosuch://x")
    assert "images= takes a folder" in refused(coco(), "gone")
    assert "holds no labelled object" in refused(coco([]))


def test_the_voc_sample_and_its_twins_agree_within_a_pixel(shared_data):
    def corners(labels):
        found = {}
        for sample in labels:
            low, sides = np.hsplit(sample.objects.boxes, 2)
            names = np.array(labels.classes.names)[sample.objects.classes]
            found[Path(sample.key).name] = names, np.hstack([low, low + sides])
        return found

    root = shared_data / "datasets"
    voc = corners(read_labels(root / "voc"))
    assert (len(voc), sum(len(names) for names, _ in voc.values())) == (100, 273)
    for twin in ("coco.json", "cvat-coco.json", "darknet"):
        other = corners(read_labels(root / "voc-twins" / twin, root / "voc/JPEGImages"))
        assert other.keys() == voc.keys()
        for key, (names, ours) in voc.items():
            apart = abs(ours[:, None] - other[key][1]).max(axis=2)
            assert apart.shape == (len(ours), len(ours))
            assert apart.min(axis=1).max() <= 1.001
            assert other[key][0][apart.argmin(axis=1)].tolist() == names.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("split", ["train", "val"])
def test_the_coco_sample_is_read_as_pycocotools_reads_it(shared_data, split):
    root = shared_data / "datasets/coco"
    labels = read_labels(root, split=split)
    peer, poses = (
        COCO(root / f"annotations/{kind}_{split}2017.json")
        for kind in ("instances", "person_keypoints")
    )
    assert (labels.labels.ids, list(labels.classes.ids)) == (peer.getImgIds(), peer.getCatIds())
    assert labels.counts.sum() == len(peer.anns)
    for number, sample in zip(labels.labels.ids, labels, strict=True):
        objects = sample.objects
        for row, entry in enumerate(peer.imgToAnns[number]):
            np.testing.assert_allclose(objects.boxes[row], entry["bbox"], atol=0.011)
            assert labels.classes.ids[objects.classes[row]] == entry["category_id"]
            assert objects.ignored[row] == entry["iscrowd"]
            points = poses.anns.get(entry["id"], {"keypoints": [0] * 51})["keypoints"]
            assert objects.keypoints[row].ravel().tolist() == points
            if entry["iscrowd"]:
                assert (objects.masks[row] == peer.annToMask(entry)).all()
            else:
                ours = np.concatenate(objects.segments[row], axis=None)
                np.testing.assert_allclose(ours, np.concatenate(entry["segmentation"]), atol=1e-4)


@pytest.mark.parametrize(
    ("folder", "photos", "objects"),
    [("datasets/wider", 159, 1918), ("datasets/yolo", 32, 39), ("frames/ceiling", 10, 70)],
)
def test_the_other_samples_are_whole(shared_data, folder, photos, objects):
    labels = read_labels(shared_data / folder)
    flat = left_out(labels, "object").get("no area in the photo", 0)
    assert (len(labels), labels.counts.sum() + flat) == (photos, objects)


@pytest.mark.parametrize(
    "name", ["C:\\Users\\A B\\b.jpg", "/home/a b/b.jpg", "\\\\nas\\a b\\b.jpg"]
)
def test_a_fault_names_no_folder_of_another_machine(name):
    photo("set/a.jpg")
    (fault,) = read_labels(coco(images=[image(), image(2, name)]), skip_bad=True).faults
    assert "the photo b.jpg is not in" in fault


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' file names are Unicode")
def test_a_file_name_that_is_not_utf8_has_a_key_that_is():
    photo("set/caf\udce9.jpg"), text("set/caf\udce9.txt", "0 .5 .5 .2 .2")
    assert read_labels("set").keys == ["caf\\udce9"]


def test_copies_of_a_photo_have_one_original():
    names = [f"a_jpg.rf.{letter * 32}.jpg" for letter in "ab"] + ["b.jpg", "b.jpg", "c.jpg"]
    photo(*(f"set/{name}" for name in names))
    labels = read_labels(coco(images=[image(*pair) for pair in enumerate(names)]))
    assert labels.originals == ["a_jpg", "a_jpg", "b", "b", "c"]


@pytest.mark.parametrize("other", ["cam2/0.jpg", "cam2/1.jpg"])
def test_labels_never_land_on_another_cameras_photo(other):
    photo("raw/cam1/0.jpg", "raw/cam1/1.jpg", f"raw/{other}")
    source = coco(images=[image(1, "cam1/0.jpg"), image(2, other)])
    assert f"the photo {other} is not in" in refused(source, "raw/cam1")
    assert read_labels(source, "raw").keys == ["cam1/0", other[:-4]]


def test_two_splits_cameras_do_not_share_a_file():
    photo("raw/left/0.jpg")
    coco(images=[image(1, "left/0.jpg")], path="raw/left/train.json")
    coco(images=[image(1, "right/0.jpg")], path="raw/left/val.json")
    assert "left/0.jpg and right/0.jpg both lead to the file 0.jpg" in refused("raw/left")


@pytest.mark.parametrize(("named", "given"), [("cam2", "cam1"), ("right", "left")])
def test_one_cameras_list_is_refused_for_another_cameras_folder(named, given):
    photo(f"raw/{given}/0.jpg", "raw/right/0.jpg")
    source = coco(images=[image(1, f"C:/raw/{named}/0.jpg")])
    assert f"the labels are for photos in {named}, not" in refused(source, f"raw/{given}")


@pytest.mark.parametrize("content", ["", '{"info": {"year": 20', "\0" * 50])
@pytest.mark.parametrize("name", ["set/{}.json", "set/{}/_annotations.coco.json"])
def test_a_damaged_split_is_a_fault(name, content):
    coco(path=name.format("train")), text(name.format("val"), content)
    text("set/val_log.json", "")
    message = refused("set", photos=False)
    assert f"1 fault:\n  {Path(name.format('val')).absolute()}: it is empty or damaged" in message
    assert "it is empty or damaged" in refused("set", split="val", photos=False)
    assert len(read_labels("set", split="train", photos=False)) == 1


def test_photos_in_two_usual_folders_need_a_name():
    photo("set/images/a.jpg", "set/photos/a.jpg")
    assert "have these photos. Name the right folder with images=" in refused(coco())
    assert len(read_labels(coco(), "set/photos")) == 1


def test_a_link_that_leads_back_up_is_not_followed():
    photo("set/a.jpg"), coco(), Path("set/images").symlink_to(Path("set").absolute())
    assert read_labels("set").keys == ["a"]


@pytest.mark.parametrize("photos", [True, False])
def test_rotation_is_settled_alike_for_scoring_and_for_each_split(photos):
    marked("set/a.png", 6), marked("set/b.png", 3)
    coco(images=[image(1, "a.png")], path="set/train.json")
    coco(images=[image(1, "b.png")], path="set/val.json")
    assert boxes(read_labels("set", photos=photos)) == [[[20, 10, 40, 30]], [[60, 20, 30, 40]]]
    assert boxes(read_labels("set", split="val", photos=photos)) == [[[60, 20, 30, 40]]]


def test_a_half_turn_is_in_doubt_where_the_other_photos_disagree():
    marked("set/a.png", 6), marked("set/b.png", 6), marked("set/c.png", 3)
    images = [image(1, "a.png"), image(2, "b.png", width=80, height=100), image(3, "c.png")]
    source = coco([annotation(image_id=number) for number in (1, 2, 3)], images)
    assert "the size of c.png does not tell" in refused(source)


def test_upright_boxes_with_the_stored_size_are_refused():
    marked("set/a.png", 6), marked("set/b.png", 6), photo("set/c.jpg")
    objects = [annotation([10, 60, 30, 38]), annotation(image_id=2), annotation(image_id=3)]
    source = coco(objects, [image(1, "a.png"), image(2, "b.png"), image(3, "c.jpg")])
    assert "its boxes do not fit 100 × 80 pixels but the other way round" in refused(source)
    assert read_labels(source, skip_bad=True).keys == ["c"]


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("a.json", '{"version": "5.2", "shapes": [{"label": "cat"}]}', "LabelMe"),
        ("a.json", '[{"annotations": [{"result": [{"from_name": "x"}]}]}]', "Label Studio"),
        ("a.json", '[{"annotations": [{"label": "cat", "coordinates": {}}]}]', "CreateML"),
        ("a.xml", "<annotations>\n  <version>1.1</version></annotations>", "CVAT"),
        ("labelTxt/a.txt", "60 30 100 30 100 90 60 90 dog 0\n", "DOTA"),
        ("a.txt", "Car 0 0 -1.5 1 2 3 4 1.5 1.6 3.9 0 1.7 9 -1.5\n", "KITTI"),
    ],
)
def test_a_format_that_is_not_read_is_named(name, content, format):
    photo("set/a.jpg"), text(f"set/{name}", content)
    assert f"not read: {format}" in refused("set")


def test_the_photos_are_checked_through_a_given_map(masked):
    def as_on_workers(check, files):
        sent.extend(pickle.loads(pickle.dumps((check, file))) for file in files)
        return [check(file) for check, file in sent]

    sent = []
    assert read_labels(masked, map_photos=as_on_workers).digest() == read_labels(masked).digest()
    assert [len(batch) for _, batch in sent] == [4]
    assert Path("set").absolute() in read_labels(masked).inputs


@pytest.mark.parametrize("suffix", ["jfif", "ppm", "avif"])
def test_less_usual_photos(suffix):
    if f".{suffix}" not in Image.registered_extensions():
        pytest.skip("AVIF needs Pillow 11.3")
    photo(f"set/a.{suffix}"), text("set/a.txt", "0 .5 .5 .1 .1")
    assert read_labels("set")[0].image.pixels().shape == (80, 100, 3)


@pytest.mark.parametrize("inner", ["", "/images"])
@pytest.mark.parametrize("format", ["coco", "yolo", "voc"])
@pytest.mark.parametrize(("side", "count"), [("left", 0), ("right", 1)])
def test_photos_from_another_folder_than_their_labels_name_are_counted(format, inner, side, count):
    """`raw/right` is absent, so nothing tells another camera's folder from a renamed one."""
    photo(f"raw/left{inner}/0.jpg")
    if format == "coco":
        coco(images=[image(1, f"{side}{inner}/0.jpg")])
    elif format == "yolo":
        text(f"set/{side}/labels/0.txt", "0 .5 .5 .2 .2")
    else:
        corners = "<xmin>5</xmin><ymin>5</ymin><xmax>20</xmax><ymax>20</ymax>"
        entry = f"<object><name>cat</name><bndbox>{corners}</bndbox></object>"
        text(f"set/{side}/0.xml", f"<annotation>{entry}</annotation>")
    found = read_labels("set", f"raw/left{inner}").tally.notes
    assert found["Photos read from `left`, though their labels name `right`"] == count


def test_shapes_read_alike_between_subsets_and_digests(masked):
    labels = read_labels(masked)
    expected, digest = [*map(described, labels)], labels.digest()
    for position in (2, 0, 3, 1):
        assert described(labels.subset([position])[0]) == expected[position]
        assert described(labels[position]) == expected[position]
        assert labels.digest() == digest
