"""Running the recipe over a source and committing the result to a folder."""
