"""A new user's first steps, through the installed commands. `.ci/installs` runs these too."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest


def run(program, *args, **environment):
    command = [Path(sys.executable).with_name(program), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_package_claims_one_top_level_name():
    assert distribution("fddb360-datasets").read_text("top_level.txt").split() == [
        "fddb360_datasets"
    ]


def test_the_demo_ends_with_a_sheet_scores_and_a_report():
    assert "not FDDB-360" in run("fddb360", "demo", "--out", "la démo")
    assert Path("la démo/sheet.png").stat().st_size > 100_000
    assert "<html" in Path("la démo/report.html").read_text("utf-8")
    scores = run(
        "fddb360", "evaluate", "la démo/cascade-lens.txt", "--json", "--dataset=la démo/dataset"
    )
    assert json.loads(scores)["ap"] > 0.5
    assert not any(Path(os.environ["FDDB360_HOME"]).iterdir())


def test_a_real_fold_builds_loads_and_scores(real_fddb):
    Path("unguarded.py").write_text(
        "import sys, datasets, fddb360_datasets\n"
        "fddb360_datasets.build(sys.argv[1], folds=[1])\n"
        "fold = datasets.load_dataset('fddb360', split='fold_1')\n"
        "truth = fold.select_columns(['name', 'objects'])\n"
        "found = {r['name']: [[*box, 1] for box in r['objects']['bbox']] for r in truth}\n"
        "result = fddb360_datasets.evaluate(found, split='fold_1')\n"
        "print(len(fold), fold[0]['image'].size, round(result.ap, 6))\n"
    )
    assert run("python", "unguarded.py", real_fddb).strip() == "1740 (336, 336) 1.0"
    assert "matches the pinned" in run("fddb360", "verify")


def test_the_drop_in_evaluator_gives_the_official_curve(real_fddb, real_scoring):
    lists = sorted(real_fddb.rglob("*-ellipseList.txt"))
    Path("faces.txt").write_bytes(b"".join(path.read_bytes() for path in lists))
    run("fddb-evaluate", "-a", "faces.txt", "-d", real_scoring / "mtcnn/detections.txt")
    assert Path("tempDiscROC.txt").read_bytes() == (real_scoring / "mtcnn/DiscROC.txt").read_bytes()


def test_a_notebook_builds_and_loads(demo_source):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    cell = nbformat.v4.new_code_cell(
        "import datasets, fddb360_datasets\n"
        f"fddb360_datasets.build({str(demo_source)!r}, 'fddb360', custom=True)\n"
        "len(datasets.load_dataset('fddb360', 'cv_1', split='train'))"
    )
    nbclient.NotebookClient(nbformat.v4.new_notebook(cells=[cell]), timeout=300).execute()
    assert cell.outputs[-1].data["text/plain"] == "96"


def test_tfds_serves_a_data_source(demo_dataset):
    pytest.importorskip("tensorflow_datasets")
    shutil.copytree(demo_dataset, "fddb360")
    script = (
        "import fddb360_datasets, tensorflow_datasets as tfds\n"
        "source = tfds.data_source('fddb360/cv_1', split='test', data_dir='tfds')\n"
        "print(len(source), source[0]['image'].ndim)"
    )
    assert run("python", "-c", script).splitlines()[-1] == "24 3"
