"""Thin adapters that serve the store through Hugging Face `datasets` and TFDS."""
