"""Scoring detections by FDDB's rules.

`evaluation` runs four stages in order: `read`, `diagnose`, `match` and `measure`. The diagnosis
also looks at which images a run reached, in `coverage`, and at its `classes`.
They work on a `truth`, from a `dataset`, from a user's `labels` or from FDDB's `annotations`.
The objects to find are called targets.
`result` is what the caller gets, with `bootstrap` intervals and `coco` metrics. `printing` and
`plots` show it.
"""
