# A made-up Op: an agent may refund small amounts by itself.
op:
  name: refund-agent
  output_schema:
    type: object
    required: [tool, args]
    properties:
      tool: {const: refund}
      args:
        type: object
        required: [amount]
        additionalProperties: false
        properties:
          amount: {type: integer, minimum: 0}
  variables:
    amount: {type: number, min: 0, from: /args/amount}
  gates:
    - if: amount > 100
      then: human_approval_required
