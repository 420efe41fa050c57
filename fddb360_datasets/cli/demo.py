"""`fddb360 demo`."""

from argparse import ArgumentParser, Namespace

DETECTOR = "cascade-lens"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", default="fddb360-demo", metavar="DIR", help="default: %(default)s")


def run(args: Namespace) -> None:
    from fddb360_datasets.baselines.detectors import load_detector
    from fddb360_datasets.demo.folder import build_demo, claim, loaded_by_datasets
    from fddb360_datasets.detection.datasets import detect
    from fddb360_datasets.files import filling
    from fddb360_datasets.reports.report import write_report
    from fddb360_datasets.scoring.evaluation import evaluate
    from fddb360_datasets.scoring.submission import describe, write_submission
    from fddb360_datasets.sheets.drawing import save
    from fddb360_datasets.sheets.views import contact_sheet

    out = claim(args.out)
    print("1. Building a small dataset from a public-domain portrait. The first run compiles.")
    store = build_demo(out)
    print(store.summary())

    print(f"\n2. Loading it with `datasets`.\nfold_1: {loaded_by_datasets(store)}")
    with filling(out) as draft:
        save(contact_sheet(store, store.annotations([1, 2])), draft / "sheet.png")

    print(f"\n3. Finding its faces with {DETECTOR}, and scoring them.")
    submission = out / f"{DETECTOR}.txt"
    detections = detect(load_detector(DETECTOR), store.folder, workers=None)
    with filling(out) as draft:
        about = describe(DETECTOR, store.folder, training_folds=[])
        write_submission(draft / submission.name, detections, about)
    result = evaluate(submission, store.folder)
    with filling(out) as draft:
        write_report(result, draft / "report.html", f"{DETECTOR} on the demo")
    print(f"{result}\n\nLook at {out / 'sheet.png'}\nand at  {out / 'report.html'}")
