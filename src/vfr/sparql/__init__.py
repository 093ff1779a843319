"""SPARQL queries over many Tracks, and their export to a triple store."""
