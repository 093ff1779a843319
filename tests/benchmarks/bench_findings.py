"""The findings parser on hostile replies. In linear time, 1 MB costs as much as ten replies of 100 kB."""

from time import process_time
from timeit import repeat

from harness import Row

from vfr.evaluators.findings import parse_finding

VECTOR = "CLAUSE_EVALUATIONS: ["
ENTRY = '{"clause":#,"trigger_state":"#","disposition":"neutral","evidence_ids":["#"],"ground":""},'
# (prefix, repeated pattern, suffix). Each # in the pattern is replaced by a counter.
SHAPES = {
    "one long line": ("REASONING: ", "VERDICT: AFFIRM ", ""),
    "repeated labels": ("", "VERDICT: AFFIRM\n", ""),
    "blank lines": ("REASONING:", "\n", ""),
    "dashes": ("DECISION: VERDICT ", "-", ""),
    "open brackets": (VECTOR, "[", ""),
    "an unclosed string": (f'{VECTOR}"', '\\"', ""),
    "one long number": (VECTOR, "9", "]"),
    "empty entries": (VECTOR, "{},", "{}]"),
    "invented clauses": (VECTOR, ENTRY, "{}]"),
    "unknown keys": (VECTOR + "{", '"#":0,', '"":0}]'),
}


def build_worst_case_reply(prefix, pattern, suffix, size):
    return (
        prefix
        + "".join(
            pattern.replace("#", str(10**6 + n)) for n in range(size // len(pattern.replace("#", "1" * 7)))
        )
        + suffix
    )


def measure_parsing(text, reply_count):
    return min(
        repeat(
            lambda: parse_finding(text, ["1", "2"], ["reg"]), timer=process_time, number=reply_count, repeat=3
        )
    )


def measure_rows(scratch_directory):
    yield max(measure_shapes(), key=lambda row: row.ratio)


def measure_shapes():
    for name, shape in SHAPES.items():
        large_seconds, small_seconds = (
            measure_parsing(build_worst_case_reply(*shape, 10**6 // reply_count), reply_count)
            for reply_count in (1, 10)
        )
        yield Row(
            f"Parsing a hostile 1 MB finding, the worst of ten ({name})",
            "ten of 100 kB",
            large_seconds,
            small_seconds,
            2,
            is_upper_limit=True,
        )
