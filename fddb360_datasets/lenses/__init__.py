"""Lenses: where a flat picture lies in a fisheye frame, and how it is resampled."""
