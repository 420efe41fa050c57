"""Scoring detections by FDDB's rules."""
