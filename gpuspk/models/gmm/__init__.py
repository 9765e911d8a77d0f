"""Gaussian mixture models: EM, the estimator and its file."""
