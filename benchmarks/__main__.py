"""Run every benchmark, or those named: `python -m benchmarks building exports`."""

import subprocess
import sys

from benchmarks.measuring import folder_from
from fddb360_datasets import build

EVERYTHING = [
    "commands",
    "building",
    "recipe",
    "margins",
    "scoring",
    "lenses",
    "loading",
    "exports",
    "sources",
    "camera_recipe",
    "converting",
    "training",
    "cascade",
    "detecting",
    "frames",
]

build(folder_from("FDDB360_TEST_FDDB"))  # the dataset that the benchmarks read, if it is missing
for name in sys.argv[1:] or EVERYTHING:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
