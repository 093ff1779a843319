# A made-up run. The checkers disagree too often, an expert approves, and the summary goes out.
id: batch-17
started: 2026-11-02T09:00:00Z
sources:
  - {label: Invoice batch 17, sha256: 3d1f0c8e5b7a49d2a6c4e8f01b3d5a7c9e2f4068b1d3f5a7c9e0b2d4f6a8c1e3}
guards:
  schema-guard: true
  tone-guard: {passed: null, info: The summary is too short to judge.}
readings:
  confidence:
    value: 0.91
    call:
      service: extractor
      request: {batch: 17}
      status: 200
      response: {confidence: 0.91}
      at: 2026-11-02T09:00:20Z
  disagreement:
    checkers: [model-a, model-b, model-c]
    facts: [the total matches the lines, the vendor is registered, the goods arrived]
    answers:
      - [true, true, true]
      - [true, false, true]
      - [true, null, null]
  personal_data: false
  vendor_risk: low
output: {label: Summary of batch 17, sha256: 8a4c2e6f0b1d3957a8c6e4f2d0b9a7c5e3f1d8b6a4c2e0f9d7b5a3c1e8f6d4b2}
reviews:
  - gates: [GATE-02]
    by: reviewer-7
    role: procurement
    approved: true
    rationale: The delivery note confirms that the goods arrived.
    at: 2026-11-02T10:15:00Z
outcome: executed
ended: 2026-11-02T10:16:00Z
