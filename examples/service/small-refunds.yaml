# A made-up Op whose every run is drawn, so that the inbox is sure to have a spot check. 2% is more usual.
op:
  name: made-up-small-refunds
  variables:
    disagreement: {metric: dissent-fraction}
    refund_amount: {type: number, min: 0, from: /amount}
  gates:
    - if: disagreement > 0.2 or refund_amount > 10
      then: human_review_required
  spot_checks: {rate: 100%}
