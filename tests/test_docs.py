"""Every Python example in the manual runs, and every command and link in it exists."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from tests.support import fddb360

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def each_page(condition):
    return pytest.mark.parametrize("page", [*filter(condition, PAGES)], ids=lambda page: page.name)


@each_page(lambda page: blocks(page, "python"))
def test_python_examples_run(page, demo_dataset, monkeypatch):
    shutil.copytree(demo_dataset, "fddb360")
    monkeypatch.setenv("TFDS_DATA_DIR", str(Path("tfds").resolve()))
    Path("example.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@each_page(lambda page: any("fddb360 " in block for block in blocks(page, "sh|bash|console")))
def test_commands_parse(page, monkeypatch):
    for line in "".join(blocks(page, "sh|bash|console")).replace("\\\n", " ").splitlines():
        if line.removeprefix("$ ").startswith("fddb360 "):
            _, command, *args = shlex.split(line.removeprefix("$ ").split(" >")[0], comments=True)
            module = import_module(f"fddb360_datasets.cli.{command.replace('-', '_')}")
            monkeypatch.setattr(module, "run", lambda args: None)
            assert fddb360(command, *args) == 0


@each_page(lambda page: True)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
