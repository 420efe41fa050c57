"""`fddb360 push`: upload a dataset to the Hugging Face Hub."""

from argparse import ArgumentParser, Namespace

from fddb360_datasets.cli.options import add_dataset


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("repo_id", metavar="REPO_ID", help="the repository, as OWNER/NAME")
    add_dataset(parser)
    parser.add_argument(
        "--public",
        action="store_true",
        help="create a public repository, or upload to an existing one (default: private). "
        "Whether the photos' terms allow that is your decision; FDDB states none",
    )


def run(args: Namespace) -> None:
    from fddb360_datasets.publishing import push

    published = push(args.repo_id, args.dataset, public=args.public)
    visibility = "private" if published.private else "public"
    print(f"Uploaded to {published.url} ({visibility}): {published.label}")
    if args.public and published.private:
        print("The repository was private before and still is; its settings page can open it.")
    print(f'Load it with datasets.load_dataset("{published.repo_id}").')
