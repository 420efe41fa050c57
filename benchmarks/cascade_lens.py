"""What adapting to the lens gains: `python -m benchmarks.cascade_lens [FIGURE_FOLDER]`."""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.measuring import report
from fddb360_datasets import evaluate
from fddb360_datasets.scoring.bootstrap import difference
from fddb360_datasets.scoring.plots import draw_recall_by_radius, draw_roc

ENTRIES = Path(__file__).parents[1] / "docs" / "leaderboard" / "cv_1"
NAMES = ("cascade", "cascade-lens", "cascade-unwarp", "cascade-pose", "haar", "lbp")
PAIRS = (("cascade-lens", "cascade"), ("cascade", "haar"), ("cascade", "lbp"))


def main() -> None:
    results = {name: evaluate(ENTRIES / f"{name}.txt", split="cv_1") for name in NAMES}
    for name, result in results.items():
        for band in result.recall_by_radius():
            report(f"{name}, radius {band.label}, {band.faces:,} faces", f"{band.recall:.1%}")
    for first, second in PAIRS:
        for measure, gain in difference(results[first], results[second]).items():
            points = "{:+.1f} points ({:+.1f} to {:+.1f})".format(*(100 * end for end in gain))
            report(f"{first} less {second}, {measure}", points)
    if len(sys.argv) > 1:
        figure = Figure(figsize=(11, 4), layout="constrained")
        curves, bars = figure.subplots(1, 2)
        draw_roc(curves, results)
        draw_recall_by_radius(bars, {name: results[name] for name in NAMES[:3]})
        bars.get_legend().set_loc("upper right")
        figure.savefig(Path(sys.argv[1]) / "cascade-lens.png", dpi=90)


if __name__ == "__main__":
    main()
