# A made-up Op. A day's vector counts support tickets on overheating, on leaks, and on everything else.
name: ticket-watch
variables:
  signal:
    projection:
      basis: {model: ticket-counts, dimensions: 3}
      weights: [0.8, 0.6, 0]
gates:
  - {if: signal > 200, then: human_review_required}
