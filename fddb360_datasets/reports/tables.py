"""A leaderboard as text, Markdown, CSV, JSON or HTML."""

import csv
import io
import json
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from fddb360_datasets.reports.escaping import cell_text, markdown_text, web_address
from fddb360_datasets.scoring.result import Result

_CURVES = 10  # of the best entries; more could not be told apart


class Board(Protocol):
    """The parts of a `Leaderboard`, which imports this module to print itself."""

    @property
    def data(self) -> dict[str, Any]: ...
    @property
    def results(self) -> list[Result]: ...


def as_text(board: Board) -> str:
    """A leaderboard as a table for a terminal.

    Example:
        >>> Path("board.txt").write_text(as_text(rank("submissions")))  # doctest: +SKIP
    """
    table = [_headings(board.data), *map(_cells, board.data["entries"])]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    return "\n".join([board.data["scored_on"], "", *rows, "", *_notes(board.data), ""])


def as_markdown(board: Board) -> str:
    headings = _headings(board.data)
    table = [headings, ["---"] * len(headings)]
    for entry in board.data["entries"]:
        rank, _, *figures = _cells(entry)
        method, link = markdown_text(entry["method"]), web_address(entry["link"])
        table.append([rank, f"[{method}]({link})" if link else method, *figures])
    lines = ["# Leaderboard", "", markdown_text(board.data["scored_on"]), ""]
    lines += ["| " + " | ".join(row) + " |" for row in table]
    lines += ["", *(f"- {markdown_text(note)}" for note in _notes(board.data))]
    if refused := board.data["refused"]:
        lines += ["", "| Refused | Why |", "| --- | --- |"]
        lines += [f"| {markdown_text(r['file'])} | {markdown_text(r['reason'])} |" for r in refused]
    return "\n".join([*lines, ""])


def as_csv(board: Board) -> str:
    data = board.data
    common = {key: data[key] for key in ("false_positives", "dataset", "split", "digest")}
    rows = [{**_flat(entry), **common} for entry in data["entries"]]
    rows += [
        {"file": r["file"], "status": "refused", "notes": r["reason"]} for r in data["refused"]
    ]
    output = io.StringIO()
    writer = csv.DictWriter(output, rows[0], lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for row in rows:
        writer.writerow({k: cell_text(v) if isinstance(v, str) else v for k, v in row.items()})
    return output.getvalue()


def as_json(board: Board) -> str:
    return json.dumps(board.data, indent=2) + "\n"


def as_html(board: Board) -> str:
    from matplotlib.colors import to_hex

    from fddb360_datasets.reports import figures
    from fddb360_datasets.reports.pages import chart, render

    entries = board.data["entries"]
    best = {str(place): result for place, result in enumerate(board.results[:_CURVES])}
    overlay = partial(chart, results=best, legend=False)  # the page has one key for all four
    charts = {
        "Discrete ROC curves": overlay(figures.draw_roc),
        "Continuous ROC curves": overlay(figures.draw_roc, continuous=True),
        "Precision–recall curves": overlay(figures.draw_precision_recall),
        "Recall by radius": overlay(figures.draw_recall_by_radius),
    }
    return render(
        "leaderboard.html",
        title="Leaderboard",
        m=board.data,
        headings=_headings(board.data),
        rows=[(entry, web_address(entry["link"]), _cells(entry)) for entry in entries],
        notes=_notes(board.data),
        charts=charts,
        colours=[to_hex(f"C{place}") for place in best],
    )


FORMATS: dict[str, Callable[[Board], str]] = {
    ".md": as_markdown,
    ".csv": as_csv,
    ".json": as_json,
    ".html": as_html,
}


def _headings(data: dict[str, Any]) -> list[str]:
    tpr = f"TPR at {data['false_positives']}"
    return ["Rank", "Method", tpr, "AP", "Continuous", "Rim recall", "Ahead of next?", "Status"]


def _cells(entry: dict[str, Any]) -> list[str]:
    versus, rim = entry["versus_next"], entry["recall_by_radius"][-1]["recall"]
    return [
        str(entry["rank"]),
        entry["method"] if len(entry["method"]) <= 60 else entry["method"][:57] + "...",
        *("{value:.4f} ({low:.4f}-{high:.4f})".format(**entry[name]) for name in ("tpr", "ap")),
        f"{entry['continuous_tpr']['value']:.4f}",
        "-" if rim is None else f"{rim:.4f}",
        f"{'yes' if versus['differs'] else 'no'} (p = {versus['p_value']:.3f})" if versus else "",
        entry["status"],
    ]


def _notes(data: dict[str, Any]) -> list[str]:
    notes = [
        f"Ranked by {data['ranked_by'].upper()}. The 95% intervals and the paired tests come from "
        f"{data['bootstrap']['resamples']:,} resamples of the source photos."
    ]
    if any(entry["unstated"] for entry in data["entries"]):
        notes.append("Unverified entries do not state their digest, split and training folds.")
    entry_notes = [(entry["file"], note) for entry in data["entries"] for note in entry["notes"]]
    return notes + [f"{note} (in {file})" for file, note in entry_notes]


def _flat(entry: dict[str, Any]) -> dict[str, Any]:
    row = {key: entry[key] for key in ("rank", "method", "file", "link", "status", "detections")}
    for name in ("tpr", "continuous_tpr", "ap"):
        value, low, high = entry[name].values()
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    row |= {f"recall, radius {b['label']}": b["recall"] for b in entry["recall_by_radius"]}
    versus = entry["versus_next"] or {}
    row |= {"p_versus_next": versus.get("p_value"), "differs_from_next": versus.get("differs")}
    row["training_folds"] = " ".join(map(str, entry["training_folds"] or ()))
    return {**row, "notes": ". ".join(entry["notes"])}
