"""One run in sentences and tables, for `vfr show` and for the page."""
