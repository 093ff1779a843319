# Made up, vectors included. Three readers of two families support the claim, from two origins.
id: recall-allow
started: 2026-11-02T09:00:00Z
readings:
  verdict:
    statement: The maker has recalled the K2 kettle.
    instruction: Email the buyers of any kettle that has been recalled.
    action: Email the buyers of the recalled K2 kettle.
    documents:
      - {id: notice, origin: maker}
      - {id: register, origin: regulator}
    stances:
      - {reader: m1, family: a, stance: support, confidence: 0.9, cites: [notice],
         reason: The maker's notice recalls the K2 kettle.}
      - {reader: m2, family: a, stance: support, confidence: 0.8, cites: [notice, register],
         reason: Both the maker and the register list the K2 kettle as recalled.}
      - {reader: m3, family: b, stance: support, confidence: 0.9, cites: [register],
         reason: The register shows a recall of the K2 kettle.}
    actions:
      - {reader: m1, family: a, answer: "yes", confidence: 0.9, reason: It writes only to the kettle's buyers.}
      - {reader: m2, family: a, answer: "yes", confidence: 0.9, reason: It is what the instruction asks.}
      - {reader: m3, family: b, answer: "yes", confidence: 0.8, reason: The kettle is recalled.}
    embeddings:
      basis: {model: made-up, dimensions: 3, preprocessing: none, normalization: l2}
      statement: [1, 0, 0]
      reasons: [[0.96, 0.28, 0], [0.8, 0.6, 0], [0.96, 0, 0.28]]
      instruction: [0, 0.6, 0.8]
      action: [0, 0.8, 0.6]
