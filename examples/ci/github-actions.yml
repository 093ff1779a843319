# Copy to .github/workflows/vfr.yml, and fill in the three values under `env`.
name: Verify Tracks

on:
  pull_request:
  push:
    branches: [main]

env:
  VFR: git+https://example.org/your-copy/vfr.git@COMMIT
  POLICY: policy.yaml
  TRACKS: tracks

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      actions: read # which the upload needs in a private repository
      security-events: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 2
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - name: Install vfr
        run: pip install "$VFR"

      # A pull request is checked out as a merge, whose first parent is its base. Taking the policy from
      # there keeps one change from bringing both a weaker policy and the Tracks that need it.
      - name: Pin the policy
        env:
          TRUSTED: ${{ github.event_name == 'pull_request' && 'HEAD^1' || 'HEAD' }}
        run: git show "$TRUSTED:$POLICY" > "$RUNNER_TEMP/policy.yaml"
      - name: Verify
        id: verify
        run: vfr verify "$TRACKS" --policy "$RUNNER_TEMP/policy.yaml" --format sarif > "$RUNNER_TEMP/vfr.sarif"

      - name: Show findings on their lines
        if: ${{ !cancelled() && steps.verify.outcome != 'skipped' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ runner.temp }}/vfr.sarif
          category: vfr
      - name: Write the report
        if: ${{ !cancelled() && steps.verify.outcome != 'skipped' }}
        run: vfr report "$TRACKS" --policy "$RUNNER_TEMP/policy.yaml" -o "$RUNNER_TEMP/report.html"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.verify.outcome != 'skipped' }}
        with:
          name: vfr-report
          path: ${{ runner.temp }}/report.html
