from pathlib import Path

import pytest

from fddb360_datasets.demo.folder import build_demo, demo_folder
from fddb360_datasets.store.reading import home_dataset
from tests.support import contents, refusal


@pytest.mark.parametrize("out", [lambda: "fddb360", lambda: home_dataset() / "demo"])
def test_the_demo_keeps_away_from_the_bare_name(out, capsys):
    assert "would find the demo" in refusal(capsys, "demo", "--out", out())
    assert not Path(out()).exists()


def test_the_demo_leaves_other_files_alone(capsys):
    Path("report.html").write_text("mine")
    assert "not the demo's" in refusal(capsys, "demo", "--out", ".")
    assert contents(Path()) == {"report.html": b"mine"}


@pytest.mark.slow
def test_the_demo_keeps_what_the_user_put_or_changed_in_its_folder(capsys):
    folder = Path("demo").resolve()
    build_demo(folder)
    (folder / "notes.txt").write_text("mine")
    build_demo(demo_folder(folder))
    for name in ["report.html", "source/FDDB-folds/FDDB-fold-01-ellipseList.txt"]:
        (folder / name).write_text("mine")
        before = contents(folder)
        assert f"{folder / name} would be lost" in refusal(capsys, "demo", "--out", folder)
        assert contents(folder) == before
        (folder / name).unlink()
    assert (folder / "notes.txt").read_text() == "mine"
