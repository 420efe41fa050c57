from pathlib import Path

import pytest

from fddb360_datasets.store.locating import home_dataset
from tests.support import contents, refusal


@pytest.mark.parametrize("out", [lambda: "fddb360", lambda: home_dataset() / "demo"])
def test_the_demo_keeps_away_from_the_bare_name(out, capsys):
    assert "would find the demo" in refusal(capsys, "demo", "--out", out())
    assert not Path(out()).exists()


def test_the_demo_leaves_other_files_alone(capsys):
    Path("report.html").write_text("mine")
    assert "not the demo's" in refusal(capsys, "demo", "--out", ".")
    assert contents(Path()) == {"report.html": b"mine"}
