"""Start-up, first-run compile time, and the commands that have no peer."""

import os
import tempfile
from itertools import count
from pathlib import Path

from benchmarks.measuring import folder_from, report, run, seconds
from fddb360_datasets.cli.main import COMMANDS


def timed(what: str, *command: object, repeats: int = 3) -> None:
    report(what, f"{seconds(lambda: run(*command), repeats):.3f} s")


def first_and_later(command: str, scratch: Path, *inputs: object) -> None:
    """The first run starts with no compiled kernel. Each run writes into a new folder."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "compiled")
    outs = (folder / str(number) for number in count())

    def job() -> None:
        run("fddb360", *command.split(), *inputs, "--out", next(outs))

    first, later = seconds(job, repeats=1), seconds(job)
    figures = f"first {first:.1f} s, later {later:.1f} s, compiling {first - later:.1f} s"
    report(f"fddb360 {command}", figures)


def main() -> None:
    fddb = folder_from("FDDB360_TEST_FDDB")
    voc = folder_from("FDDB360_TEST_DATA") / "datasets/voc"
    timed("python -c pass", "python", "-c", "pass", repeats=9)
    timed(
        "python -c 'import fddb360_datasets'", "python", "-c", "import fddb360_datasets", repeats=9
    )
    timed("fddb-evaluate --help", "fddb-evaluate", "--help")
    timed("fddb360 --help", "fddb360", "--help")
    helps = [seconds(lambda name=name: run("fddb360", name, "--help")) for name in COMMANDS]
    report("fddb360 COMMAND --help, the slowest", f"{max(helps):.3f} s")
    timed("fddb360 build, with nothing to do", "fddb360", "build")
    timed("fddb360 verify", "fddb360", "verify")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        show = ["fddb360", "show", "--out", scratch / "sheet.png"]
        timed("fddb360 show", *show)
        timed("fddb360 show, one photo's stages", *show, "2002/08/11/big/img_591", "--source", fddb)
        first_and_later("build --folds 1", scratch, "--source", fddb)
        first_and_later("convert --camera equidistant:180 --mount ceiling", scratch, voc)
        first_and_later("demo", scratch)


if __name__ == "__main__":
    main()
