"""The recipes: labelled photos in, fisheye frames out, and no files."""
