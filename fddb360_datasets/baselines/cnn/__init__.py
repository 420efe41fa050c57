"""A small convolutional face detector, and the retraining experiment of the paper."""
