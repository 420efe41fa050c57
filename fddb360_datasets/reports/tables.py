"""A leaderboard as text, Markdown, LaTeX, CSV, JSON or HTML."""

import csv
import io
import json
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from fddb360_datasets.formats.detections.tables import cell_text
from fddb360_datasets.reports.escaping import latex_text, markdown_text, web_address

if TYPE_CHECKING:
    from fddb360_datasets.reports.leaderboard import Leaderboard

_CURVES = 10  # of the best entries: one for each colour


def as_text(board: "Leaderboard") -> str:
    """A leaderboard as a table for a terminal.

    Example:
        >>> Path("board.txt").write_text(as_text(rank("submissions")))  # doctest: +SKIP
    """
    table = [_headings(board.data), *(_cells(board.data, entry) for entry in board.data["entries"])]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    return "\n".join([board.data["scored_on"], "", *rows, "", *_notes(board.data), ""])


def as_markdown(board: "Leaderboard") -> str:
    headings = _headings(board.data)
    table = [headings, ["---"] * len(headings)]
    for entry in board.data["entries"]:
        rank, _, *figures = _cells(board.data, entry)
        method, link = markdown_text(entry["method"]), web_address(entry["link"])
        table.append([rank, f"[{method}]({link})" if link else method, *figures])
    lines = ["# Leaderboard", "", markdown_text(board.data["scored_on"]), ""]
    lines += ["| " + " | ".join(row) + " |" for row in table]
    lines += ["", *(f"- {markdown_text(note)}" for note in _notes(board.data))]
    if refused := board.data["refused"]:
        lines += ["", "| Refused | Why |", "| --- | --- |"]
        lines += [f"| {markdown_text(r['file'])} | {markdown_text(r['reason'])} |" for r in refused]
    return "\n".join([*lines, ""])


def as_latex(board: "Leaderboard") -> str:
    """A `table*` to `\\input`. It needs no package. Each column's best figure is bold."""
    data = board.data
    entries, bands = data["entries"], data["entries"][0]["recall_by_radius"]
    measures = [_measures(data, entry) for entry in entries]
    titles = [title for title in measures[0] if title != "Continuous"]
    columns = [[each[title] for each in measures] for title in titles]
    columns += [
        [{"value": entry["recall_by_radius"][band]["recall"]} for entry in entries]
        for band in range(len(bands))
    ]

    def cell(measure: dict[str, Any], column: list[dict[str, Any]]) -> str:
        if measure["value"] is None:
            return "--"
        text = f"{measure['value']:.3f}"
        if text == f"{max(each['value'] for each in column):.3f}":
            text = rf"\textbf{{{text}}}"
        if measure.get("low") is not None:
            text += r" {{\scriptsize ({low:.3f}--{high:.3f})}}".format(**measure)
        return text

    table = [["Method", *titles, *map(_band_heading, bands)]]
    for row, entry in enumerate(entries):
        table.append([latex_text(_shortened(entry["method"])), *(cell(c[row], c) for c in columns)])
    # An empty group begins each row, or a method's `[` or `*` would be an argument of `\\`.
    rows = ["{}" + " & ".join(row) + r" \\" for row in table]
    over_bands = rf"\multicolumn{{{len(bands)}}}{{c}}{{Recall by radius}} \\"
    above = ["& " * (len(titles) + 1) + over_bands] if bands else []
    caption = " ".join([f"{data['scored_on']}.", *_method_notes(data)])
    lines = [
        r"\begin{table*}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{latex_text(caption)}}}",
    ]
    lines += [r"\smallskip", rf"\begin{{tabular}}{{l{'c' * len(columns)}}}", r"\hline", *above]
    lines += [rows[0], r"\hline", *rows[1:], r"\hline", r"\end{tabular}", r"\end{table*}"]
    return "\n".join([*lines, ""])


def _band_heading(band: dict[str, Any]) -> str:
    return band["label"].replace("under ", "$<$").replace(" to ", "--").replace("from ", r"$\ge$")


def as_csv(board: "Leaderboard") -> str:
    data = board.data
    common = {key: data[key] for key in ("false_positives", "dataset", "split", "digest")}
    common |= {"protocol": data["protocol"], "scored_on": data["scored_on"]}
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


def as_json(board: "Leaderboard") -> str:
    return json.dumps(board.data, indent=2) + "\n"


def as_html(board: "Leaderboard") -> str:
    from matplotlib.colors import to_hex

    from fddb360_datasets.reports.pages import chart, render
    from fddb360_datasets.scoring import plots

    entries = board.data["entries"]
    best = {str(place): result for place, result in enumerate(board.results[:_CURVES])}
    overlay = partial(chart, results=best, legend=False)  # the page has one key for all
    charts = {
        "Discrete ROC curves": overlay(plots.draw_roc),
        "Continuous ROC curves": overlay(plots.draw_roc, continuous=True),
        "Precision–recall curves": overlay(plots.draw_precision_recall),
    }
    if entries[0]["recall_by_radius"]:
        charts["Recall by radius"] = overlay(plots.draw_recall_by_radius)
    return render(
        "leaderboard.html",
        title="Leaderboard",
        m=board.data,
        headings=_headings(board.data),
        rows=[(entry, web_address(entry["link"]), _cells(board.data, entry)) for entry in entries],
        notes=_notes(board.data),
        charts=charts,
        colours=[to_hex(f"C{place}") for place in best],
    )


FORMATS: dict[str, Callable[["Leaderboard"], str]] = {
    ".md": as_markdown,
    ".tex": as_latex,
    ".csv": as_csv,
    ".json": as_json,
    ".html": as_html,
}


def _measures(data: dict[str, Any], entry: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """An entry's figures by their columns' titles. Each has a `value`, and perhaps an interval."""
    tpr = {f"TPR at {data['false_positives']}": entry["tpr"]}
    coco = {"mAP": {"value": entry["coco"]["mAP"]}} if entry["coco"] else {}
    if not data["classes"]:
        continuous = {"value": entry["continuous_tpr"]["value"]}
        return {**tpr, "AP": entry["ap"], **coco, "Continuous": continuous}
    best = entry["best_f1"]
    at_best = {"Best F1": best["f1"], "Precision": best["precision"], "Recall": best["recall"]}
    figures = {title: {"value": value} for title, value in at_best.items()}
    return {"AP": entry["ap"], **coco, **figures, **tpr}


def _headings(data: dict[str, Any]) -> list[str]:
    first = data["entries"][0]
    rim = ["Rim recall"] if first["recall_by_radius"] else []
    return ["Rank", "Method", *_measures(data, first), *rim, "Ahead of next?", "Status"]


def _cells(data: dict[str, Any], entry: dict[str, Any]) -> list[str]:
    def with_interval(measure: dict[str, Any]) -> str:
        interval = "" if measure.get("low") is None else " ({low:.4f}-{high:.4f})".format(**measure)
        return f"{measure['value']:.4f}{interval}"

    versus, rim = entry["versus_next"], [band["recall"] for band in entry["recall_by_radius"][-1:]]
    return [
        str(entry["rank"]),
        _shortened(entry["method"]),
        *map(with_interval, _measures(data, entry).values()),
        *("-" if recall is None else f"{recall:.4f}" for recall in rim),
        f"{'yes' if versus['differs'] else 'no'} (p = {versus['p_value']:.3f})" if versus else "",
        entry["status"],
    ]


def _shortened(method: str) -> str:
    return method if len(method) <= 60 else method[:57] + "..."


def _method_notes(data: dict[str, Any]) -> list[str]:
    has_bands = data["classes"] and data["entries"][0]["recall_by_radius"]
    rates = "TPR and recall by radius are" if has_bands else "TPR is"
    ranked = (
        f"Ranked by {data['ranked_by'].upper()}. {rates} at {data['false_positives']} false "
        "positives. AP is by FDDB's rules, at an overlap of 0.5, and is not COCO's."
    )
    if data["classes"]:
        ranked += " Precision and recall are at each entry's threshold for its best F1."
    if data["entries"][0]["coco"]:
        ranked += " mAP is by COCO's rules."
    if data["no_intervals"]:
        return [ranked, f"{data['no_intervals']}."]
    resamples = data["bootstrap"]["resamples"]
    return [ranked, f"Intervals are 95%, from {resamples:,} resamples of the source photos."]


def _notes(data: dict[str, Any]) -> list[str]:
    notes = _method_notes(data)
    if any(entry["unstated"] for entry in data["entries"]):
        notes.append("Unverified entries do not state what they were run on and trained on.")
    files_of: dict[str, list[str]] = {}
    for entry in data["entries"]:
        for note in entry["notes"]:
            files_of.setdefault(note, []).append(entry["file"])
    return notes + [f"{note} (in {', '.join(files)})" for note, files in files_of.items()]


def _flat(entry: dict[str, Any]) -> dict[str, Any]:
    """An entry as one row of a CSV file."""
    row = {key: entry[key] for key in ("rank", "method", "file", "link", "status", "detections")}
    for name in ("tpr", "continuous_tpr", "ap"):
        value, low, high = entry[name].values()
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    row |= {f"recall, radius {b['label']}": b["recall"] for b in entry["recall_by_radius"]}
    row |= entry["best_f1"]
    row |= entry["coco"] or {}
    versus = entry["versus_next"] or {}
    row |= {"p_versus_next": versus.get("p_value"), "differs_from_next": versus.get("differs")}
    row["training_folds"] = " ".join(map(str, entry["training_folds"] or ()))
    return {**row, "notes": ". ".join(entry["notes"])}
