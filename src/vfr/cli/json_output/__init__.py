"""The schema of each command's `--format json` output, by command group.

Each object is a TypedDict, built with literal keys from the internal result. The keys are released: they
must not follow a rename of a Python field. Result types are imported lazily, for annotations only.
"""
