"""`fddb-evaluate`: parity with FDDB's own evaluator, and its flags."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from fddb360_datasets.cli.official import main
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.formats.labels.fddb import read_faces, read_regions
from fddb360_datasets.scoring.evaluation import evaluate_on
from fddb360_datasets.scoring.truth import plain_truth
from tests.scoring.oracle import assert_same_curve, plain_curve
from tests.scoring.samples import as_text, write
from tests.support import fddb360

FACES = 5171
ONE, TWO, THREE = list(photo_pins())[:3]
FILES = ["-a", "faces.txt", "-d", "found.txt"]


def official(*args):
    return main([str(arg) for arg in args])


def curves(prefix="temp"):
    return [Path(f"{prefix}{kind}ROC.txt").read_bytes() for kind in ("Disc", "Cont")]


@pytest.fixture
def ellipse_lists(real_fddb):
    lists = sorted(real_fddb.rglob("FDDB-fold-*-ellipseList.txt"))
    Path("ellipses.txt").write_bytes(b"".join(path.read_bytes() for path in lists))
    return Path("ellipses.txt")


@pytest.fixture
def small():
    """Made-up boxes on three of FDDB's names."""
    Path("faces.txt").write_text(as_text({n: [[10, 10, 39, 39, 1]] for n in (ONE, TWO, THREE)}))
    found = {ONE: [[10, 10, 39, 29, 0.9], [90, 9, 9, 9, 0.5]], TWO: [[10, 10, 39, 9, 2e-5]]}
    Path("found.txt").write_text(as_text(found))


@pytest.mark.parametrize("case", ["mtcnn", "pyramidbox", "ellipses", "boxes"])
@pytest.mark.slow
def test_byte_identical_to_the_official_evaluator(case, ellipse_lists, real_scoring):
    annotations = real_scoring / "boxes/annotations.txt" if case == "boxes" else ellipse_lists
    detections = real_scoring / ("mtcnn" if case == "boxes" else case) / "detections.txt"
    assert official("-a", annotations, "-d", detections, "-f", int(case == "ellipses")) == 0
    assert curves() == curves(f"{real_scoring / case}/")


@pytest.mark.slow
def test_s3fd_is_never_lower_and_barely_higher(ellipse_lists, real_scoring):
    assert official("-a", ellipse_lists, "-d", real_scoring / "s3fd/detections.txt") == 0
    ours, theirs = (
        np.hstack([np.loadtxt(text.splitlines()) for text in curves(prefix)])
        for prefix in ("temp", f"{real_scoring}/s3fd/")
    )
    assert ours[:, 2].tolist() == theirs[:, 2].tolist()
    more = (ours - theirs) * FACES
    assert 0 <= more[:, 0].min() <= round(more[:, 0].max()) <= 2
    assert 0 <= more[:, 3].min() <= more[:, 3].max() <= 0.9
    assert (theirs - ours)[:, 1].tolist() == more[:, 0].round().tolist()


@pytest.mark.parametrize("case, box_format", [("s3fd", None), ("ellipses", "ellipse")])
@pytest.mark.slow
def test_real_detections_equal_the_oracle(case, box_format, ellipse_lists, real_scoring):
    faces = dict(list(read_faces(ellipse_lists, "lists").by_image().items())[::5])
    sizes = {name: (pin.width, pin.height) for name, pin in photo_pins().items()}
    path = real_scoring / case / "detections.txt"
    file = read_regions(path, case)
    found = dict(zip(file.names, np.split(file.rows, np.cumsum(file.counts)[:-1]), strict=True))
    curve = evaluate_on(plain_truth(faces, sizes), path, box_format=box_format).curve
    assert_same_curve(curve, plain_curve(faces, sizes, {name: found[name] for name in faces}))


@pytest.mark.parametrize("case", ["mtcnn", "pyramidbox", "s3fd"])
@pytest.mark.slow
def test_real_detections_as_corners(case, ellipse_lists, real_scoring, capsys):
    path = real_scoring / case / "detections.txt"
    file = read_regions(path, case)
    file.rows[:, 2:4] += file.rows[:, :2]
    corners = zip(file.names, np.split(file.rows, np.cumsum(file.counts)[:-1]), strict=True)
    Path("corners.txt").write_text(as_text(dict(corners)))
    assert official("-a", ellipse_lists, "-d", "corners.txt") == 1
    assert "--box-format xyxy" in capsys.readouterr().err
    assert official("-a", ellipse_lists, "-d", "corners.txt", "--box-format", "xyxy") == 0
    assert official("-a", ellipse_lists, "-d", path, "-r", "plain") == 0
    assert curves() == curves("plain")


@pytest.mark.slow
def test_every_official_flag(ellipse_lists, real_fddb, real_scoring):
    Path("list.txt").write_text("\n".join(photo_pins()))
    images = next(real_fddb.rglob("2002")).parent
    flags = ["-f", 0, "-i", f"{images}/", "-l", "list.txt", "-z", ".jpg", "-r", "out/my"]
    assert official("-a", ellipse_lists, "-d", real_scoring / "mtcnn/detections.txt", *flags) == 0
    assert curves("out/my") == curves(f"{real_scoring}/mtcnn/")


@pytest.mark.slow
def test_a_missing_fold_is_an_error(capsys):
    Path("faces.txt").write_text(as_text({name: [[9, 9, 9, 9, 1]] for name in photo_pins()}))
    names = [name for name, pin in photo_pins().items() if pin.fold != 7]
    Path("found.txt").write_text(as_text(dict.fromkeys(names, ())))
    assert official(*FILES) == 1
    assert "fold 7" in (message := capsys.readouterr().err) and "-l" in message


def test_the_two_files(small, capsys):
    assert official(*FILES) == 0
    assert curves() == [
        b"0.333333 2 2e-05\n0.333333 1 0.5\n0.333333 0 0.9\n0 0 1.79769e+308\n",
        b"0.333333 2\n0.25 1\n0.25 0\n0 0\n",
    ]
    assert "having no detection: 1" in capsys.readouterr().out


def test_a_list_chooses_the_images(small, capsys):
    Path("list.txt").write_bytes(f"\ufeff{ONE}.jpg\r\n\r\n".encode())
    assert official(*FILES, "-l", "list.txt") == 0
    assert curves()[0] == b"1 1 0.5\n1 0 0.9\n"
    assert "outside the split, left out: 1" in capsys.readouterr().out


@pytest.mark.parametrize("orientation, overlap", [(1, b"1"), (6, b"0.5")])
def test_sizes_come_from_the_images(orientation, overlap):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.new("RGB", (20, 10)).save("my photo.jpeg", exif=exif)
    Path("faces.txt").write_text(as_text({"my photo": [[0, 0, 19, 9, 1]]}))
    Path("found.txt").write_text(as_text({"my photo": [[0, 0, 19, 99, 0.5]]}))
    assert official(*FILES, "-i", ".", "-z", ".jpeg") == 0
    assert curves()[1].split()[0] == overlap


@pytest.mark.parametrize(
    "file, content, flags, words",
    [
        ("found.txt", {ONE: [[30, 20, 1.5, 50, 50, 0.9]]}, [], "seem to be ellipses"),
        ("found.txt", {ONE: [[30, 20, 1.5, 50, 50]]}, [], "score is missing"),
        ("found.txt", {ONE: [[30, 20, 1.5, 50, 50, 1]]}, [], "annotation list"),
        ("found.txt", {ONE: [[10, 10, 39, 39, 1]]}, [], "annotation list"),
        ("found.txt", {ONE: [[10, 10, 39, 39, 0.9]]}, ["-f", 1], "seem to be rectangles"),
        (
            "found.txt",
            {ONE: [[-3, 2, 1, 5, 5, 0.9]]},
            ["-f", 1],
            "found.txt:3: the ellipse has a n",
        ),
        ("found.txt", {ONE: [[3e9, 2, 1, 5, 5, 0.9]]}, ["-f", 1], "past the limit"),
        ("found.txt", {f"{ONE}_fisheye_1": []}, [], "fddb360 evaluate"),
        ("found.txt", {ONE: []}, ["-f", 1, "--box-format", "xyxy"], "contradicts"),
        ("faces.txt", {ONE: [[10, 10, 39, 39, 0.9]]}, [], "seems to hold detections"),
        ("faces.txt", {ONE: [[10, 10, -1, 39, 1]]}, [], "faces.txt:3: the box's width"),
        ("faces.txt", {ONE: []}, [], "no faces"),
        ("faces.txt", {"mine": [[10, 10, 39, 39, 1]]}, [], "with -i"),
        ("list.txt", {ONE[:-1]: []}, ["-l", "list.txt"], f"nearest name is '{ONE}'"),
        ("list.txt", {}, ["-i", "nowhere"], "cannot read the image nowhere/"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(small, capsys, file, content, flags, words):
    Path(file).write_text(as_text(content))
    assert official(*FILES, *flags) == 1
    assert words in capsys.readouterr().err
    assert not list(Path().glob("*ROC*"))


@pytest.mark.slow
def test_the_fddb_export_scores_as_the_dataset_does(demo_dataset, truth, detections):
    found = write("text", detections, truth)
    assert fddb360("export", "--format", "fddb", "--out", "out", "--dataset", demo_dataset) == 0
    assert fddb360("evaluate", found, "--dataset", demo_dataset, "--roc", "ours") == 0
    flags = ["-a", "out/all/annotations.txt", "-i", "out/all/images", "-l", "out/all/list.txt"]
    assert official(*flags, "-d", found) == 0
    assert curves() == curves("ours")


@pytest.mark.slow
def test_imports_only_what_it_needs(small):
    script = "import sys, fddb360_datasets.cli.official as o; o.main(); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *FILES], capture_output=True, text=True)
    heavy = {"cv2", "scipy", "pyarrow", "pandas", "numba", "PIL", "matplotlib", "tqdm"}
    assert "Wrote" in done.stdout and not heavy & set(done.stdout.split())
