# Copy to .pre-commit-config.yaml, and fill in `repo` and `rev`.
repos:
  - repo: https://example.org/your-copy/vfr.git
    rev: COMMIT
    hooks:
      - id: vfr-verify
        args: [--policy, policy.yaml, tracks]
