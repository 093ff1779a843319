# A starter for a JSON output, such as the arguments of a tool call.
name: refund
# An output that violates this JSON Schema is recorded, and stopped.
output_schema:
  type: object
  required: [order, amount]
  additionalProperties: false
  properties:
    order: {type: string}
    amount: {type: number, minimum: 0}
variables:
  # Read from the output, and again from a reviewer's edit, so the gates judge what goes out.
  amount: {type: number, from: /amount}
  # The share of the judges' answers that are not "agree". `vfr metrics` lists the alternatives.
  disagreement: {metric: dissent-fraction}
obligations:
  human_review_required: {may_edit: true}
gates:
  - if: amount > 100 or disagreement > 0.25
    then: human_review_required
  - if: amount > 5000
    then: stop
