"""A verification as SARIF, JUnit and EARL."""
