"""Flips, rescaling, rotation and a camera's lens, which carry the annotations along."""
