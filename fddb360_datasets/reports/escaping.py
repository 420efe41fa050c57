"""Keeping other people's text as text, in a terminal, Markdown and LaTeX."""

import html
import re
import unicodedata
from urllib.parse import quote

_MARKDOWN = re.compile(r"[\\`*_\[\]{}()#!|~$:@]|(?<=www)\.", re.IGNORECASE)
# These need no package, and print the same in LaTeX's default font encoding and in T1.
_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%#_{}"},
    "$": r"{\char36}",  # `\$` may bring in a bitmap font
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    **{mark: f"{mark}{{}}" for mark in "-`'!?,"},  # each may begin a ligature
    **{letter: letter for letter in "ßæÆœŒøØłŁı–—‘’“”×°±µ…"},  # noqa: RUF001
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def printable(text: str) -> str:
    """One line, with no control characters."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def markdown_text(text: str) -> str:
    return html.escape(_MARKDOWN.sub(r"\\\g<0>", text), quote=False)


def latex_text(text: str) -> str:
    """A character that pdfLaTeX cannot set is shown as its code, such as `[U+4EBA]`."""

    def escaped(character: str) -> str:
        if character in _LATEX or character.isascii():
            return _LATEX.get(character, character)
        letter, *marks = list(unicodedata.normalize("NFD", character))
        if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
            return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
        return f"[U+{ord(character):04X}]"

    escapes = "".join(map(escaped, unicodedata.normalize("NFC", printable(text))))
    return re.sub(r"(?<=[-,])\{\}(?=[\w ])", "", escapes)  # so that the source stays readable


def web_address(link: str | None) -> str | None:
    """The link, safe to put in a page, if it is an http or https address."""
    if not link or not re.fullmatch(r"https?://\S+", link, re.IGNORECASE):
        return None
    return quote(link, safe=":/?#@&=+,;%~")
