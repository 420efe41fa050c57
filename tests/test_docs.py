"""Every Python example in the manual runs, and every command and link in it exists."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import fddb360

ROOT = Path(__file__).parent.parent
# The examples of an earlier release's checkout can be run instead.
EXAMPLES = Path(os.environ.get("FDDB360_TEST_DOCS", ROOT))
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def each_page(condition):
    return pytest.mark.parametrize("page", [*filter(condition, PAGES)], ids=lambda page: page.name)


def lacking(block):
    """What a block's first line says it needs, such as weights, or a library that is absent."""
    tree = ast.parse(block)
    if block.startswith("# needs:"):
        return block.splitlines()[0].removeprefix("# needs:").strip()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in [node.module] if hasattr(node, "module") else [a.name for a in node.names]:
                library = name.partition(".")[0]
                if not library.startswith("fddb") and not find_spec(library):
                    return library
    return None


def examples():
    """Each page's blocks as one script. A block that lacks something is skipped by itself."""
    for page in [EXAMPLES / "README.md", *sorted(EXAMPLES.glob("docs/*.md"))]:
        runnable = []
        for number, block in enumerate(blocks(page, "python"), 1):
            if need := lacking(block):
                skip = pytest.mark.skip(reason=f"block {number} of {page.name} needs {need}")
                yield pytest.param(block, id=f"{page.name}-{number}", marks=skip)
            else:
                runnable.append(block)
        if runnable:
            yield pytest.param("\n".join(runnable), id=page.name)


@pytest.mark.slow
@pytest.mark.parametrize("script", list(examples()))
@pytest.mark.parametrize("dataset", ["awkward_dataset", "real_dataset"])
def test_python_examples_run(script, dataset, request, monkeypatch):
    if dataset == "real_dataset" and not os.environ.get("FDDB360_TEST_DATASET"):
        pytest.skip("set FDDB360_TEST_DATASET to a full build")
    run_example(script, request.getfixturevalue(dataset), monkeypatch)


def run_example(script, dataset, monkeypatch):
    shutil.copytree(dataset, "fddb360")
    monkeypatch.setenv("TFDS_DATA_DIR", str(Path("tfds").resolve()))
    monkeypatch.setenv("HF_DATASETS_CACHE", str(Path("hf").resolve()))
    Path("example.py").write_text(script, "utf-8")
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    for copy in ("fddb360", "tfds", "hf"):  # gigabytes, for the real dataset
        shutil.rmtree(copy, ignore_errors=True)
    assert done.returncode == 0, done.stderr


@each_page(lambda page: any("fddb360 " in block for block in blocks(page, "sh|bash|console")))
def test_commands_parse(page, monkeypatch):
    for line in "".join(blocks(page, "sh|bash|console")).replace("\\\n", " ").splitlines():
        if line.removeprefix("$ ").startswith("fddb360 "):
            _, command, *args = shlex.split(line.removeprefix("$ ").split(" >")[0], comments=True)
            if command == "--version":
                continue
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
