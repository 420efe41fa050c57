"""`fddb360 train-cascade`: train the cascade on one split's plain photos."""

from argparse import ArgumentParser, Namespace

from fddb360_datasets.cli import options
from fddb360_datasets.errors import counted
from fddb360_datasets.store.splits import CROSS_VALIDATION


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="FILE", help="the model to write, as JSON")
    parser.add_argument(
        "--split",
        default="cv_1",
        choices=CROSS_VALIDATION,
        metavar="cv_K",
        help="train on the plain photos of its training folds (default: %(default)s)",
    )
    options.add_source(parser)
    parser.add_argument(
        "--levels",
        type=options.positive,
        metavar="N",
        help="stop after N levels; the paper has 5 (default: when the negatives run out)",
    )
    options.add_seed(parser, "of the jitter, the negatives and the candidate learners")
    options.add_workers(parser)


def run(args: Namespace) -> None:
    from fddb360_datasets.baselines.cascade.model_file import Model, write_model
    from fddb360_datasets.baselines.cascade.training import examples_of, fit_box, train
    from fddb360_datasets.checks import checked_seed
    from fddb360_datasets.fddb.source import named_places, open_source
    from fddb360_datasets.files import check_output

    checked_seed(args.seed)
    check_output(args.out, named_places(args.source))
    folds = CROSS_VALIDATION[args.split]["train"]
    with open_source(args.source, folds=folds) as source:
        examples = examples_of(source.samples)
    cascade = train(examples, levels=args.levels, seed=args.seed, workers=args.workers)
    write_model(args.out, Model(cascade, fit_box(cascade, examples), folds, args.seed))
    print(
        f"{args.out}: {counted(cascade.levels, 'level')}, {counted(len(cascade), 'weak learner')}"
    )
    if args.levels and cascade.levels < args.levels:
        print(f"The photos hold too few negatives for {args.levels} levels.")
    print(f'Run it with: fddb360 detect --detector cascade-lens --model "{args.out}" --out FILE')
