"""Analyses of verified runs: replay, calibrate and trend."""
