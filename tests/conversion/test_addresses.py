"""Every path option of every command either takes an address, or refuses it as one."""

import shlex
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

import fsspec
import pytest

from fddb360_datasets import open_store
from fddb360_datasets.cli.main import COMMANDS
from tests.support import fddb360, refusal

pytestmark = pytest.mark.slow

PLACE = "memory://addresses"
PATH_WORDS = ("DIR", "FILE", "FOLDER", "PATH", "PNG", "HTML", "LIST", "PREFIX")
PATH_WORDS += ("SOURCE", "LABELS", "DETECTIONS")
CAMERA = "--camera equidistant:180 --mount ceiling"
DETECT = f"detect --detector {__name__}:one_box"
FOLD, VAL = "--split fold_1", "--split val --class red"
SCORED, OWN = f"--dataset built {FOLD}", f"--truth shapes {VAL}"

# By command and option, a line in which @ stands for the address's start.
TAKEN = {
    "convert source": f"@/shapes --out out {CAMERA}",
    "convert --out": f"shapes --out @/out {CAMERA}",
    "convert --images": f"shapes/annotations/instances_val.json --images @/shapes --out o {CAMERA}",
    "verify --dataset": "--dataset @/built",
    "show --dataset": "--dataset @/built",
    "export --dataset": "--dataset @/built --split fold_1 --format coco --out out",
    "evaluate --dataset": "runs/a.json --dataset @/built --split fold_1",
    "evaluate --truth": f"own/a.json --truth @/shapes {VAL}",
    "evaluate --photos": f"own/a.json {OWN} --photos @/shapes",
    "leaderboard --dataset": "runs --dataset @/built --split fold_1",
    "leaderboard --truth": f"own --truth @/shapes {VAL}",
    "leaderboard --photos": f"own {OWN} --photos @/shapes",
    "detect --dataset": "--dataset @/built --split fold_1 --out found.json",
}
REFUSED = {
    "demo --out": "--out @/out",
    "build --source": "--source @/fddb --custom --out out",
    "build --out": "--source fddb --custom --out @/out",
    "convert --camera": "shapes --out out --camera @/camera.json",
    "show --out": "--dataset built --out @/sheet.png",
    "show --source": "PHOTO --dataset built --source @/fddb",
    "show --camera": "--camera @/camera.json",
    "export --out": "--dataset built --format coco --out @/out",
    "push --dataset": "me/set --dataset @/built",
    "evaluate detections": f"@/runs/a.json {SCORED}",
    "evaluate --camera": f"own/a.json {OWN} --camera @/camera.json",
    "evaluate --images": f"runs/a.json {SCORED} --images @/list.txt",
    "evaluate --roc": f"runs/a.json {SCORED} --roc @/curves",
    "evaluate --report": f"runs/a.json {SCORED} --report @/report.html",
    "leaderboard folder": f"@/runs {SCORED}",
    "leaderboard --camera": f"own {OWN} --camera @/camera.json",
    "leaderboard --out": f"runs {SCORED} --out @/board.html",
    "leaderboard --curve": f"runs {SCORED} --out roc.svg --curve other=@/DiscROC.txt",
    "detect paths": "@/shapes/val --out found.json",
    "detect --out": f"{SCORED} --out @/found.json",
    "detect --model": f"{SCORED} --out found.json --detector cascade --model @/model.npz",
    "detect --camera": "shapes/val --out found.json --camera @/camera.json --mount ceiling",
    "detect --draw": "shapes/val --out found.json --draw @/drawn",
    "train-cascade --out": "--source fddb --out @/model.npz",
    "train-cascade --source": "--source @/fddb --out model.npz",
    "experiment --out": "--dataset built --source fddb --out @/out",
    "experiment --dataset": "--dataset @/built --source @/fddb",
    "experiment --source": "--dataset built --source @/fddb",
}


def one_box(image):
    return [[30, 40, 50, 45, 0.5]]


def arguments(case, line):
    command = case.split()[0]
    return shlex.split(f"{DETECT if command == 'detect' else command} {line}".replace("@", PLACE))


def test_every_path_option_has_a_case():
    found = set()
    for command in COMMANDS:
        parser = ArgumentParser()
        import_module(f"fddb360_datasets.cli.{command.replace('-', '_')}").add_arguments(parser)
        for action in parser._actions:
            if any(word in str(action.metavar) for word in PATH_WORDS):
                found.add(f"{command} {(action.option_strings or [action.dest])[0]}")
    assert found == TAKEN.keys() | REFUSED.keys()


@pytest.fixture(scope="module")
def inputs(coco, demo_source, demo_dataset, tmp_path_factory):
    """Name -> folder. Each is at the address too."""
    runs, own = tmp_path_factory.mktemp("runs"), tmp_path_factory.mktemp("own")
    for images, folder in (
        (["--dataset", demo_dataset, "--split", "fold_1"], runs),
        ([coco / "val"], own),
    ):
        assert fddb360(*DETECT.split(), *images, "--out", folder / "a.json") == 0
    folders = {"shapes": coco, "fddb": demo_source, "built": demo_dataset, "runs": runs, "own": own}
    memory = fsspec.filesystem("memory")
    for name, folder in folders.items():
        memory.put(str(folder), f"{PLACE}/{name}", recursive=True)
    yield folders
    memory.rm(PLACE, recursive=True)


@pytest.fixture
def linked(inputs):
    for name, folder in inputs.items():
        Path(name).symlink_to(folder)
    yield
    assert not list(Path().glob("memory*"))


@pytest.mark.parametrize("case", TAKEN)
def test_an_address_is_taken(case, linked):
    assert fddb360(*arguments(case, TAKEN[case])) == 0


@pytest.mark.parametrize("case", REFUSED)
def test_an_address_is_refused_as_one(case, linked, capsys):
    photo = next(open_store("built").rows([1]))["source"]
    if case.startswith("experiment"):
        pytest.importorskip("torch")
    message = refusal(capsys, *arguments(case, REFUSED[case].replace("PHOTO", photo)))
    assert PLACE in message and "address" in message.replace(PLACE, "")
