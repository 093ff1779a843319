"""The story of a run, the HTML report, and a verification as SARIF, JUnit and EARL."""
