# A made-up Op: a refund goes out only if a panel bears out the draft's facts, and agrees that the rules allow it.
name: refund-reply
variables:
  disagreement: {metric: dissent-fraction, checkers: [first, second, third]}
  ruling: {findings: {}}
gates:
  - {if: disagreement > 0.1, then: human_review_required}
  - {if: ruling == ESCALATE, then: expert_review_required}
  - {if: "ruling in [NEGATE, NO_ACTION]", then: stop}
