"""The original FDDB: finding and checking sources, and its text format."""
