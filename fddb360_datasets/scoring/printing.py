"""A result as the table that `fddb360 evaluate` prints."""

from typing import Any

from fddb360_datasets.errors import counted


def result_table(data: dict[str, Any], noun: str) -> str:
    """`data` is from `Result.to_dict`, and `noun` is what it calls an object."""
    headline, intervals = data["headline"], data["intervals"] or {}

    def row(label: str, value: float | None, measure: str = "", more: str = "") -> str:
        interval = "[{:.4f}, {:.4f}]".format(*intervals[measure]) if measure in intervals else ""
        figure = "-" if value is None else f"{value:.4f}"
        return f"{label:<30}{figure:<6}  {interval:{16 if intervals else 0}}  {more}".rstrip()

    lines = [
        data["scored_on"],
        f"{counted(data['images'], 'image')}, {counted(data['faces'], noun)}, "
        + counted(data["detections"], "detection"),
        *data["notes"],
        "",
        *(_by_class(data, noun) if data["classes"] else _rates(data)),
        "",
        row("AP, by FDDB's rules", data["ap"], "ap", "95% intervals" if intervals else ""),
        row(f"TPR at {headline['false_positives']} false positives", headline["tpr"], "tpr"),
    ]
    for kind in ("radius", "size"):
        lines += [
            row(
                f"  {kind} {band['label']}",
                band["recall"],
                band["label"],
                counted(band["faces"], noun),
            )
            for band in data[f"recall_by_{kind}"]
        ]
    if splits := data["cross_validation"]:
        tpr, ap = ("{mean:.4f} (sd {std:.4f})".format(**splits[name]) for name in ("tpr", "ap"))
        lines += [
            "",
            f"Mean of the five test splits: TPR {tpr} at {splits['false_positives']}, AP {ap}",
        ]
    if coco := data["coco"]:
        lines += ["", "By COCO's rules", *(row(f"  {name}", value) for name, value in coco.items())]
    return "\n".join(lines)


def _rates(data: dict[str, Any]) -> list[str]:
    lines = [f"{'False positives':<30}" + "".join(f"{k:<8}" for k in data["discrete"]).rstrip()]
    for kind in ("discrete", "continuous"):
        rates = "  ".join(f"{rate:.4f}" for rate in data[kind].values())
        lines.append(f"{'TPR, ' + kind:<30}{rates}")
    return lines


def _by_class(data: dict[str, Any], noun: str) -> list[str]:
    """AP and the point of the best F1, for the whole and for each of several classes."""
    layout = "{:<30}{:<8}{:<9}{:<11}{:<8}{:<11}{}"

    def row(label: str, part: dict[str, Any]) -> str:
        best = part["best_f1"]
        rates = part["ap"], best["f1"], best["precision"], best["recall"]
        threshold = "-" if best["threshold"] is None else f"{best['threshold']:.4g}"
        return layout.format(label, *map("{:.4f}".format, rates), threshold, f"{part['faces']:,}")

    titles = "AP", "Best F1", "Precision", "Recall", "Threshold", f"{noun.title()}s"
    lines, classes = [layout.format("", *titles)], data["per_class"]
    if len(data["classes"]) == 1:
        return [*lines, row(f"{data['classes'][0]:.29}", data)]
    lines.append(row("All classes, pooled", data))
    lines += [row(f"  {name:.27}", part) for name, part in classes.items()]
    mean = sum(part["ap"] for part in classes.values()) / max(len(classes), 1)
    return [*lines, f"{'Mean of the classes':<30}{mean:.4f}"]
