"""File I/O: read policies, runs and tables in common formats, and write files without overwriting."""
