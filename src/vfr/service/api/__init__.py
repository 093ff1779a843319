"""The JSON API for pipelines."""
