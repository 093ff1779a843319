# A made-up policy for an agent that answers refund requests.
name: refunds
output_schema:
  type: object
  required: [order, amount, message]
  additionalProperties: false
  properties:
    order: {type: string}
    amount: {type: number, minimum: 0, title: Amount in EUR}
    message: {type: string, title: Message to the customer}
variables:
  amount: {type: number, min: 0, from: /amount}
obligations:
  refund_sign_off: {by: person, count: 2, role: finance, signed: true, within: 2d, may_edit: true}
gates:
  - if: amount > 100
    then: refund_sign_off
  - if: amount > 5000
    then: stop
spot_checks: {rate: 1}
