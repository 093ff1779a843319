"""Static analysis of metrics and gates. No Track is read."""
