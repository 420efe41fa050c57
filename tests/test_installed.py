"""A new user's first steps, through the commands. `.ci/run` runs these on each install."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import distribution, packages_distributions
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.fddb.stand_in import first_call

pytestmark = [pytest.mark.slow, pytest.mark.installed]


def run(program, *args, **environment):
    command = [Path(sys.executable).with_name(program), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_package_claims_one_top_level_name():
    assert distribution("fddb360-datasets").read_text("top_level.txt").split() == [
        "fddb360_datasets"
    ]


# Users bring these themselves, to call the code that is written for them.
USERS_LIBRARIES = {"albumentations", "tensorflow", "torchvision"}


def source_nodes():
    for package in ("fddb360_datasets", "fddb360_datasets.builders", "fddb360_datasets.cards"):
        for path in Path(find_spec(package).origin).parent.rglob("*.py"):
            yield from ast.walk(ast.parse(path.read_bytes()))


def test_whatever_is_imported_is_declared():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    lines = chain(project["dependencies"], *project["optional-dependencies"].values())
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    imported = set()
    for node in source_nodes():
        if isinstance(node, ast.Import):
            imported.update(alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported.add(node.module.partition(".")[0])
    assert "numpy" in imported
    providers = {"tree": ["dm-tree"]} | packages_distributions()  # the extra may be absent
    for module in imported - sys.stdlib_module_names - USERS_LIBRARIES - {"fddb360_datasets"}:
        assert declared & set(map(canonicalize_name, providers.get(module, [module]))), module


def test_no_kernel_needs_scipy():
    """Numba takes its linear algebra from SciPy, which the tests have and users may lack."""
    kernels = [
        node
        for node in source_nodes()
        if isinstance(node, ast.FunctionDef)
        and {"kernel", "step", "inlined", "vectorised"} & set(map(ast.unparse, node.decorator_list))
    ]
    assert len(kernels) > 10
    for kernel in kernels:
        code = ast.unparse(kernel.body)
        assert not re.search(r" @=? |\.(linalg|v?dot|cov|corrcoef|correlate|convolve)\b", code), (
            code
        )


def test_the_demo_ends_with_a_sheet_scores_and_a_report():
    assert "not FDDB-360" in run("fddb360", "demo", "--out", "la démo")
    assert Path("la démo/sheet.png").stat().st_size > 100_000
    assert "<html" in Path("la démo/report.html").read_text("utf-8")
    scores = run(
        "fddb360", "evaluate", "la démo/cascade-lens.txt", "--json", "--dataset=la démo/dataset"
    )
    assert json.loads(scores)["ap"] > 0.5
    assert Path("la démo/ceiling.png").stat().st_size > 100_000
    assert len(list(Path("la démo/drawn").glob("*.jpg"))) == 3
    truth = "--truth", "la démo/frames/train"
    assert (
        json.loads(run("fddb360", "evaluate", "la démo/found.json", *truth, "--json"))["ap"] > 0.8
    )
    assert not any(Path(os.environ["FDDB360_HOME"]).iterdir())


def test_a_real_fold_downloads_builds_loads_and_scores(real_fddb):
    Path("unguarded.py").write_text(
        "import datasets, fddb360_datasets\n"
        "fddb360_datasets.build(folds=[1])\n"
        "fold = datasets.load_dataset('fddb360', split='fold_1')\n"
        "truth = fold.select_columns(['name', 'objects'])\n"
        "found = {r['name']: [[*box, 1] for box in r['objects']['bbox']] for r in truth}\n"
        "result = fddb360_datasets.evaluate(found, split='fold_1')\n"
        "print(len(fold), fold[0]['image'].size, round(result.ap, 6))\n"
    )
    with first_call(real_fddb) as variables:
        assert run("python", "unguarded.py", **variables).strip() == "1740 (336, 336) 1.0"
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


def test_tfds_build_prepares_a_config(demo_dataset):
    for library in ("tensorflow_datasets", "tensorflow", "apache_beam", "mlcroissant"):
        if not find_spec(library):
            pytest.skip(f"the tfds command needs {library}")
    shutil.copytree(demo_dataset, "fddb360")
    run("tfds", "build", "fddb360/default", "--imports", "fddb360_datasets", "--data_dir", "tfds")
    assert len(list(Path("tfds").rglob("fddb360-fold_*"))) == 10


def test_the_command_gives_the_installed_version():
    assert run("fddb360", "--version") == f"fddb360 {distribution('fddb360-datasets').version}\n"


USER_SCRIPT = """
from pathlib import Path

import numpy as np

import fddb360_datasets
from fddb360_datasets import Detector, Result, Store, evaluate, export, fisheye, load_detector

store: Store = fddb360_datasets.build("fddb", "out", folds=[1])
folder: Path = export("coco", "coco", store.folder, split="fold_1")
detector: Detector = load_detector("cascade")
found = detector(fisheye(np.zeros((99, 99, 3), np.uint8)).image)
result: Result = evaluate("detections.txt", split="fold_1")
rate: float = result.tpr_at(200)
version: str = fddb360_datasets.__version__
"""


def test_mypy_checks_a_script_against_the_installed_package():
    pytest.importorskip("mypy")
    if not Path(sysconfig.get_path("purelib"), "fddb360_datasets").is_dir():
        pytest.skip("mypy cannot follow an editable install; `.ci/run newest` runs this")
    Path("right.py").write_text(USER_SCRIPT)
    Path("misspelt.py").write_text(USER_SCRIPT + "fddb360_datasets.evalute")
    Path("mistyped.py").write_text(USER_SCRIPT.replace("tpr_at(200)", 'tpr_at("200")'))
    mypy = [sys.executable, "-m", "mypy", "--strict", "--disallow-any-unimported"]
    assert "no issues" in run("python", *mypy[1:], "right.py")
    for script, code in [("misspelt.py", "[attr-defined]"), ("mistyped.py", "[arg-type]")]:
        done = subprocess.run([*mypy, script], capture_output=True, text=True)
        assert (done.returncode, done.stdout.count("error:")) == (1, 1), done.stdout
        assert code in done.stdout
