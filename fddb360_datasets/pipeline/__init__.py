"""From samples to a dataset's folder: plan the shards, make each, and commit them."""
