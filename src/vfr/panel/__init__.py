"""Send cases to models behind OpenAI-compatible endpoints, and record their replies."""
