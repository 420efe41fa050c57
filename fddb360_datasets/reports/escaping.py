"""Keeping other people's text as text, in a terminal, in Markdown and in a spreadsheet."""

import html
import re
from urllib.parse import quote

_MARKDOWN = re.compile(r"[\\`*_\[\]{}()#!|~$:@]|(?<=www)\.", re.IGNORECASE)
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-+=@])""")


def printable(text: str) -> str:
    """One line, with no control characters."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def markdown_text(text: str) -> str:
    return html.escape(_MARKDOWN.sub(r"\\\g<0>", text), quote=False)


def cell_text(text: str) -> str:
    return _FORMULA.sub(r"\1'", text)


def web_address(link: str | None) -> str | None:
    """The link, safe to put in a page, if it is an http or https address."""
    if not link or not re.fullmatch(r"https?://\S+", link, re.IGNORECASE):
        return None
    return quote(link, safe=":/?#@&=+,;%~")
