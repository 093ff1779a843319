"""Code that every layer shares: errors, rule ids, exact numbers and the base model."""
