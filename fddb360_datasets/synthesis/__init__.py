"""The recipe: arrays in, arrays out, no files."""
