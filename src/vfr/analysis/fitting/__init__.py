"""Fit a gate to labelled runs: weights from a training set, and a threshold from a holdout set."""
