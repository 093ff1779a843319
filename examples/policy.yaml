# A made-up Op, which screens a batch of invoices before its summary goes out.
op:
  name: invoice-screening
  cogs: [extractor, risk-scorer, summariser]
  guards:
    post_run: [schema-guard, tone-guard]
  advisory_guards: [tone-guard]
  variables:
    confidence: {type: number, min: 0, max: 1}
    disagreement: {metric: dissent-fraction}
    personal_data: {type: boolean}
    vendor_risk: {values: [low, high]}
  gates:
    - if: confidence < 0.8
      then: human_review_required
    - if: disagreement > 0.25
      then: expert_review_required
    - if: personal_data
      then: stop_and_escalate
    - if: vendor_risk == high and confidence < 0.95
      then: human_approval_required
    - if: not schema_guard
      then: stop
  track:
    retain_for: 7_years
