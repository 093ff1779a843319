- id: vfr-verify
  name: verify Tracks against the pinned policy
  description: Derive every recorded value and decision again. Set `args` to your own policy and directory.
  language: python
  entry: vfr verify
  args: [--policy, policy.yaml, tracks]
  # The whole directory, every time: a changed policy, a revision or a deleted file bears on the others.
  pass_filenames: false
  always_run: true
  # The summary says whether the policy was pinned, and what was not checked.
  verbose: true
