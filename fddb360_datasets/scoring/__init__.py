"""Scoring detections by FDDB's rules.

`evaluation` runs four stages in order, a module each: `read`, `diagnose`, `match`, `measure`.
They work on a `truth`, which comes from a built `dataset`, from `annotations` or from arrays.
`coverage` is the part of the diagnosis that looks at images rather than boxes.
`result` is what the caller gets, with intervals from `bootstrap` and curves from `plots`.
"""
