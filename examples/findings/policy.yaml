# A made-up Op: a supplier is paid only if a panel agrees that it may be, and agrees on why.
name: supplier-payment
variables:
  ruling: {findings: {}}
gates:
  - {if: ruling == ESCALATE, then: expert_review_required}
  - {if: "ruling in [NEGATE, NO_ACTION]", then: stop}
