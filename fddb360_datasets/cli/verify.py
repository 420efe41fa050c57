"""`fddb360 verify`."""

from argparse import ArgumentParser, Namespace

from fddb360_datasets.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_dataset(parser)


def run(args: Namespace) -> None:
    from fddb360_datasets.pipeline.verifying import verify

    store = verify(args.dataset)
    print(store.summary())
    print("Every file matches the manifest.")
    if not store.manifest.marks:
        print("Every digest matches the pinned one.")
