"""Validate a pipeline's runs and events, and store them as Tracks."""
