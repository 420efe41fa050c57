"""Reference detectors. Only the command line imports them."""
