"""A detector's results: `Detections` for one image, and a `Run` for many.

Each format's module reads it into a `Run`, and writes it. `sources` chooses the module.
"""
