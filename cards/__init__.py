"""Dataset cards, citations and Croissant metadata."""
