"""A detector's results for many images. Each form of them is read into one `Listing`."""
