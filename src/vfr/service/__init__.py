"""`vfr serve`: an HTTP service for pipelines, reviewers and auditors. Requires the `serve` extra."""
