"""Start-up, first-run compile time, and the commands that have no peer."""

import os
import tempfile
from pathlib import Path

from benchmarks.measuring import folder_from, report, run, seconds
from fddb360_datasets.cli.main import COMMANDS


def timed(what: str, *command: object, repeats: int = 3) -> None:
    report(what, f"{seconds(lambda: run(*command), repeats):.3f} s")


def main() -> None:
    fddb = folder_from("FDDB360_TEST_FDDB")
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
        os.environ["NUMBA_CACHE_DIR"] = str(scratch / "compiled")
        for when in ("first run, which compiles", "second run"):
            fold = ["--source", fddb, "--folds", 1, "--out", scratch / when]
            timed(f"fddb360 build --folds 1, {when}", "fddb360", "build", *fold, repeats=1)
        for when in ("first run, which compiles the detector", "second run"):
            demo = ["fddb360", "demo", "--out", scratch / f"demo, {when}"]
            timed(f"fddb360 demo, {when}", *demo, repeats=1)


if __name__ == "__main__":
    main()
