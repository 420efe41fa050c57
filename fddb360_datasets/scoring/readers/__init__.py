"""One reader for each form that detections come in."""
