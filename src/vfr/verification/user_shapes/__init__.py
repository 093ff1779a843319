"""User-supplied SHACL shapes. Engines silently ignore unknown terms, so the shapes are validated first."""
