"""`python -m fddb360_datasets` is the `fddb360` command."""

from fddb360_datasets.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
