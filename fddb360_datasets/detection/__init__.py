"""Detectors, their wrappers, and running them over images."""
