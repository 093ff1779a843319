"""The exact sweep, against a limit of one second and against sampling."""

import random

from harness import Row, make_standalone_row, measure_best, measure_seconds

import vfr


def simulate_sweep(sample_count=1000):
    """Estimate the default sweep's disagreement by Monte Carlo simulation, to about two decimal places."""
    rng, disagreement_count = random.Random(0), 0
    for abstain, dissent in ((a / 10, d / 10) for a in range(6) for d in range(6)):
        answer_probabilities = ((1 - abstain) * (1 - dissent), (1 - abstain) * dissent, abstain)
        for _ in range(sample_count):
            rows = [rng.choices("TF_", answer_probabilities, k=3) for _ in range(12)]
            tallies = [(row.count("T"), row.count("F")) for row in rows]
            fired = {
                sum(3 - true_count for true_count, _ in tallies) > 9,
                sum(max(tally) < 2 for tally in tallies) > 3,
                sum(true_count == false_count for true_count, false_count in tallies) > 3,
            }
            disagreement_count += len(fired) > 1
    return disagreement_count / (36 * sample_count)


def measure_rows(scratch_directory):
    yield make_standalone_row("`vfr sweep`, whole command", measure_best(3, "vfr", "sweep"), "s", limit=1)
    exact_seconds = min(measure_seconds(vfr.sweep) for _ in range(3))
    yield Row(
        "`vfr.sweep()`, exact",
        "a simulation of 1,000 draws a point",
        exact_seconds,
        measure_seconds(simulate_sweep),
    )
