"""Pictures of the dataset: contact sheets, and the stages of the recipe."""
