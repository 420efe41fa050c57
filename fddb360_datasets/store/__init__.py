"""The built dataset: its schema, splits and manifest; reading and verifying it."""
