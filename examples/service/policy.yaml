# A made-up Op, in which a model drafts a refund and the reply to the customer.
op:
  name: made-up-refunds
  output_schema:
    type: object
    required: [order, amount, reason, reply]
    additionalProperties: false
    properties:
      order: {type: integer, title: Order number}
      amount: {type: number, minimum: 0, multipleOf: 0.01, description: In euros}
      reason: {enum: [faulty, lost, damaged, unwanted]}
      reply: {type: string, title: Reply to the customer}
  variables:
    disagreement: {metric: dissent-fraction}
    refund_amount: {type: number, min: 0, from: /amount}
  gates:
    - if: disagreement > 0.2
      then: second_look
    - if: refund_amount > 500
      then: refund_sign_off
    - id: REFUND-LIMIT
      if: refund_amount > 5000
      then: stop
  obligations:
    second_look: {by: person, signed: true, within: 1d, may_edit: true}
    refund_sign_off: {by: person, count: 2, role: finance, signed: true, within: 2d, may_edit: true}
