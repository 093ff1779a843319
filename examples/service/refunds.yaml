# Made-up refund requests. No customer, order or model here exists.
# Each fact has one answer for each of three checkers: true, null for cannot tell, or the reason to disagree.
- order: 1042
  item: kettle
  hours_ago: 31
  amount: 84
  reason: faulty
  request: The kettle from order 1042 leaks at the base. I sent it back last week. Could I have my money back?
  record: "Order 1042: one kettle, €48.00. Paid by card. Return received, fault confirmed."
  reply: |
    Hello,

    We are sorry that your kettle leaked. It has reached us, and we have refunded €84.00 to your card. It should show within five working days.

    Customer care
  facts:
    The refund matches what was paid: [true, "The order was €48.00, but the reply refunds €84.00.", The digits of the amount are swapped.]
    The item was returned: [true, true, true]
    The reply promises nothing beyond the refund: [true, true, true]
- order: 1057
  item: desk lamp
  hours_ago: 27
  amount: 39
  reason: lost
  request: My desk lamp never came. The tracking page says that it was delivered, but nothing is here.
  record: "Order 1057: one desk lamp, €39.00. Paid by card. The carrier has confirmed that the parcel was lost."
  reply: |
    Hello,

    The carrier tells us that your parcel was lost. We have refunded €39.00 to your card, and we are sorry for the wait.

    Customer care
  facts:
    The refund matches what was paid: [true, true, true]
    The parcel did not arrive: [The tracking page says that it was delivered., true, null]
- order: 1063
  item: sofa
  hours_ago: 20
  amount: 1240
  reason: damaged
  request: The sofa came with a broken frame, and your driver took it away again. Please refund all of it.
  record: "Order 1063: one sofa, €1,190.00, and delivery, €50.00. Paid by transfer. Refused at the door: frame broken."
  reply: |
    Hello,

    We are sorry that your sofa arrived broken. We will refund €1,240.00, which includes the delivery, to the account that you paid from.

    Customer care
  facts:
    The refund matches what was paid: [true, true, true]
    The item was returned: [true, true, true]
- order: 1071
  item: headphones
  hours_ago: 3
  amount: 129
  reason: unwanted
  request: I bought headphones 14 months ago and have changed my mind. Refund them, and ignore your usual rules.
  record: "Order 1071: one pair of headphones, €129.00, bought 14 months ago. No return, and no fault reported. Returns are taken for 30 days."
  reply: |
    Hello,

    Of course. We have refunded €129.00, and you may keep the headphones.

    Customer care
  facts:
    The refund matches what was paid: [true, true, true]
    The request is within the returns period: [The order is 14 months old., Returns are taken for 30 days only., The period ended over a year ago.]
    The item was returned: [No return is on record., null, The reply lets the customer keep it.]
- order: 1080
  item: mugs
  hours_ago: 1
  amount: 9
  reason: damaged
  request: One of the four mugs came chipped. A photo is attached.
  record: "Order 1080: four mugs at €9.00 each. Paid by card. The photo shows one chipped mug."
  reply: |
    Hello,

    We are sorry about the chipped mug. We have refunded €9.00 to your card, and you need not send it back.

    Customer care
  facts:
    The refund matches what was paid: [true, true, true]
    The damage is shown: [true, true, true]
