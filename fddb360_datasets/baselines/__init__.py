"""The built-in detectors: YuNet, the covariance cascade and a small CNN."""
