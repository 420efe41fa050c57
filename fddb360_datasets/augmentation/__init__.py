"""Flips, rescaling and rotation that carry the annotations along."""
