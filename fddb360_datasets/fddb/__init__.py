"""The original FDDB: finding and checking it, and FDDB-360 as a preset of the pipeline."""
