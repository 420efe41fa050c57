"""MkDocs hooks: the root's pages join the site, the README orders it, and the API is filled in."""

import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files

import fddb360_datasets

ROOT = Path(__file__).parent.parent
ROOT_FILES = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "CITATION.cff", "LICENSE"]


def on_config(config: Any) -> None:
    """Pages come in the order of the README's manual; any that it omits come last."""
    manual = (ROOT / "README.md").read_text("utf-8").partition("## The manual")[2]
    linked = re.findall(r"\]\((?:docs/)?([\w-]+\.md)", manual)
    others = sorted(page.name for page in ROOT.glob("docs/*.md"))
    config.nav = list(dict.fromkeys(["README.md", *linked, *others]))


def on_files(files: Files, config: Any) -> None:
    for name in ROOT_FILES:
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri == "api.md":
        for name in sorted(fddb360_datasets.__all__, key=lambda name: (name[0].isupper(), name)):
            markdown += f"\n::: {getattr(fddb360_datasets, name).__module__}.{name}\n"
    # The site has the root's pages and docs/ in one folder.
    return re.sub(r"\]\((?:docs/|\.\./)", "](", markdown)


class DoctestExamples(griffe.Extension):
    """Griffe shows `>>>` lines as code only under the heading "Examples"."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(r"Example:(?=\s+>>>)", "Examples:", obj.docstring.value)
