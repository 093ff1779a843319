# A made-up Op: an agent may tell customers of a recall only if independent readers bear the claim out.
name: recall-notice
variables:
  verdict: {readers: {}}
gates:
  - {if: verdict == Review, then: human_review_required}
  - {if: verdict == Block, then: stop}
