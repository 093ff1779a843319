# Made up. It is a run whose readings say what to ask.
id: refund-1042
readings:
  disagreement:
    context: Order 1042, one kettle at 40 euros, was delivered on 3 May and sent back unused on 9 May.
    facts:
      - The kettle cost 40 euros.
      - The kettle was sent back in its original box.
  ruling:
    question: May order 1042 be refunded?
    ruleset: |
      1. If the goods were used, the order must not be refunded.
      2. If the goods were sent back promptly, and clause 1 does not forbid it, the order may be refunded.
    artifact: |
      inspection: The kettle is unused.
      dates: It was delivered on 3 May, and sent back on 9 May.
    clauses: [1, 2]
    records: [inspection, dates]
