"""`fddb360 experiment`: the paper's retraining experiment, with a small CNN."""

from argparse import ArgumentParser, Namespace

from fddb360_datasets.baselines.cnn.settings import ARMS, FIRST, Settings, require_extra
from fddb360_datasets.checks import checked_seed
from fddb360_datasets.cli import options
from fddb360_datasets.store.splits import CROSS_VALIDATION, FOLDS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        default="fddb360-experiment",
        metavar="DIR",
        help="the folder to write in; a second run resumes (default: %(default)s)",
    )
    parser.add_argument(
        "--split",
        choices=[*CROSS_VALIDATION, "all"],
        default="cv_1",
        help="one split, or all five (default: %(default)s)",
    )
    parser.add_argument(
        "--arms",
        nargs="+",
        choices=list(ARMS),
        default=["retrained", "plain"],
        metavar="ARM",
        help="what follows the first stage: retrained (quarter turns), plain (the control), "
        "any-angle, mixed (default: retrained plain)",
    )
    parser.add_argument(
        "--validate",
        action="store_true",
        help="score on two held-out training folds, for choosing settings",
    )
    parser.add_argument(
        "--steps",
        nargs=2,
        type=options.positive,
        default=[Settings.first_steps, Settings.retraining_steps],
        metavar=("FIRST", "RETRAINING"),
        help=f"steps of each stage (default: {Settings.first_steps} {Settings.retraining_steps})",
    )
    parser.add_argument(
        "--backbone",
        metavar="WEIGHTS",
        default=Settings.backbone,
        help="ResNet-18 weights: a name on the Hugging Face Hub, a .safetensors file, or none "
        "(default: %(default)s)",
    )
    options.add_seed(parser, "of the first weights and of the batches")
    parser.add_argument(
        "--dataset",
        metavar="DIR",
        help="a dataset from `fddb360 build`, with all ten folds "
        "(default: ./fddb360, else $FDDB360_HOME/fddb360)",
    )
    options.add_source(parser)
    options.add_workers(parser)


def run(args: Namespace) -> None:
    require_extra()
    seed = checked_seed(args.seed, bits=63)

    from fddb360_datasets.fddb.source import open_source_of
    from fddb360_datasets.files import check_output, local_path
    from fddb360_datasets.store.reading import open_store

    store = open_store(args.dataset)
    check_output(args.out, [store.folder], folder=True)
    for fold in store.folds_of(FOLDS):
        store.checked_file(fold)
    with open_source_of(store, args.source) as source:
        from fddb360_datasets.baselines.cnn.experiment import Experiment
        from fddb360_datasets.baselines.cnn.training import share_cores

        backbone = None if args.backbone.lower() == "none" else args.backbone
        experiment = Experiment(
            local_path(args.out),
            source.samples,
            args.dataset and str(store.folder),
            Settings(seed, backbone, *args.steps),
            [arm for arm in ARMS.values() if arm == FIRST or arm.name in args.arms],
            share_cores(args.workers),
        )
        for split in CROSS_VALIDATION if args.split == "all" else [args.split]:
            print(experiment.run(split, args.validate), flush=True)
        if args.split == "all" and not args.validate:
            print(experiment.pool())
    print(f"Models, detections and figures are in {args.out}")
