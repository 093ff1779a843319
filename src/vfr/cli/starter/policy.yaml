op:
  name: my-op
  variables:
    confidence: {type: number, min: 0, max: 1}
    # This metric is a choice, and not a default. It counts every answer that is not "agree", so
    # it holds a false claim that all checkers reject, but an honest "cannot tell" costs as much
    # as dissent. The other metrics ask only whether the checkers settle each fact, and let a
    # unanimous "no" through. Compare them with `vfr metrics` before you rely on one.
    disagreement: {metric: dissent-fraction}
  gates:
    - if: confidence < 0.8
      then: human_review_required
    - if: disagreement > 0.25
      then: expert_review_required
