"""Run every benchmark, or those named: `python -m benchmarks building exports`."""

import subprocess
import sys

EVERYTHING = [
    "commands",
    "building",
    "recipe",
    "margins",
    "scoring",
    "loading",
    "exports",
    "training",
    "cascade",
]

for name in sys.argv[1:] or EVERYTHING:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
