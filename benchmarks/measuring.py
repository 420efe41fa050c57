"""What every benchmark shares: its inputs, a stopwatch and a line of output."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path


def folder_from(variable: str) -> Path:
    """FDDB360_TEST_FDDB is the real FDDB; FDDB360_TEST_SCORING holds real detection files."""
    if not os.environ.get(variable):
        sys.exit(f"Set {variable} to run this benchmark; see docs/benchmarks.md.")
    return Path(os.environ[variable]).resolve()


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall-clock time of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def run(program: str, *args: object) -> None:
    """Run `fddb360`, `fddb-evaluate` or `python` from this environment, quietly."""
    command = [str(Path(sys.executable).with_name(program)), *map(str, args)]
    subprocess.run(command, check=True, capture_output=True)


def report(what: str, figure: str) -> None:
    print(f"{what:<64} {figure}", flush=True)
