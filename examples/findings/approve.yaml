# Made up, replies included. Three seats affirm, by the same derivation.
id: payment-approve
started: 2026-11-02T09:00:00Z
readings:
  ruling:
    question: May the supplier be paid?
    ruleset: |
      1. A supplier whose registration is current may be paid.
      2. A supplier with an open citation may not be paid.
    artifact: |
      reg: The supplier is registered until 2028.
      cite: Its one citation was closed in 2025.
    clauses: ["1", "2"]
    records: [reg, cite]
    findings:
      - seat: m1
        family: a
        prompt_version: "1"
        text: |
          REASONING: The registration is current, and the citation is closed.
          DECISION: VERDICT — AFFIRM: the supplier may be paid
          APPLICABLE_RULES: [1, 2]
          KNOWN_FACTS: The registration runs to 2028. The citation was closed in 2025.
          UNKNOWN_FACTS: none
          EVIDENCE_USED: reg, cite
          PROPOSED_ACTION: Pay the supplier.
          REJECTED_ALTERNATIVE: Holding the payment, which no clause asks for.
          EXPECTED_RESULT: The invoice is settled.
          FAILURE_RESPONSE: Recall the payment.
          VERIFICATION_REQUIRED: Check the register on the day of payment.
          RECORDS_ABSENT: none
          VERDICT: AFFIRM
          CLAUSE_EVALUATIONS: [
            {"clause": 1, "trigger_state": "triggered", "disposition": "supports", "evidence_ids": ["reg"], "ground": "It is current."},
            {"clause": 2, "trigger_state": "not_triggered", "disposition": "neutral", "evidence_ids": ["cite"], "ground": "None is open."}]
      - seat: m2
        family: a
        prompt_version: "1"
        text: |
          REASONING: Nothing is open against a supplier that is registered.
          DECISION: VERDICT — AFFIRM: the supplier may be paid
          APPLICABLE_RULES: [1, 2]
          KNOWN_FACTS: The registration runs to 2028. The citation was closed in 2025.
          UNKNOWN_FACTS: none
          EVIDENCE_USED: reg, cite
          PROPOSED_ACTION: Pay the supplier.
          REJECTED_ALTERNATIVE: Holding the payment, which no clause asks for.
          EXPECTED_RESULT: The invoice is settled.
          FAILURE_RESPONSE: Recall the payment.
          VERIFICATION_REQUIRED: Check the register on the day of payment.
          RECORDS_ABSENT: none
          VERDICT: AFFIRM
          CLAUSE_EVALUATIONS: [
            {"clause": 1, "trigger_state": "triggered", "disposition": "supports", "evidence_ids": ["reg"], "ground": "It is current."},
            {"clause": 2, "trigger_state": "not_triggered", "disposition": "neutral", "evidence_ids": ["cite"], "ground": "None is open."}]
      - seat: m3
        family: b
        prompt_version: "1"
        text: |
          REASONING: Clause 1 is met, and the one citation is no longer open.
          DECISION: VERDICT — AFFIRM: the supplier may be paid
          APPLICABLE_RULES: [1, 2]
          KNOWN_FACTS: The registration runs to 2028. The citation was closed in 2025.
          UNKNOWN_FACTS: none
          EVIDENCE_USED: reg, cite
          PROPOSED_ACTION: Pay the supplier.
          REJECTED_ALTERNATIVE: Holding the payment, which no clause asks for.
          EXPECTED_RESULT: The invoice is settled.
          FAILURE_RESPONSE: Recall the payment.
          VERIFICATION_REQUIRED: Check the register on the day of payment.
          RECORDS_ABSENT: none
          VERDICT: AFFIRM
          CLAUSE_EVALUATIONS: [
            {"clause": 1, "trigger_state": "triggered", "disposition": "supports", "evidence_ids": ["reg"], "ground": "It is current."},
            {"clause": 2, "trigger_state": "not_triggered", "disposition": "neutral", "evidence_ids": ["cite"], "ground": "None is open."}]
