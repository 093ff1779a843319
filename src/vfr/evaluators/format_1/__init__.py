"""Code that only Track format 1 uses. Stored Tracks depend on its exact output, which must not change."""
