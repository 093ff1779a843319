"""Coverage-guided fuzzing. Requires `pip install atheris`, and runs until stopped or until a crash.

    python tests/fuzz/fuzz.py condition -max_total_time=60
    python tests/fuzz/fuzz.py track -max_total_time=300 [EXTRA_CORPUS_DIRECTORY]

Add each crashing input to tests/verification/test_hostile_tracks.py or to the policy tests.
"""

import random
import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "tests"), str(ROOT / "tests" / "verification")]

with atheris.instrument_imports(include=["vfr"]):
    import test_edited_tracks as other_writer

    import vfr
    from vfr.policy.parser import parse_condition
    from vfr.track.file import TrackFile
    from vfr.verification.check import AuditOptions, check_source
    from vfr.verification.value_pairs import compare_values

CONDITIONS = [b"a < 0.8 and not (b or c == 'x y')", b'risk not in [low, "high", -1e3, true]']
PINS = tuple(map(vfr.load_policy, (ROOT / "examples" / "policy.yaml", other_writer.POLICY)))
TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"(?:\^\^[\w:]+)?|[\w:.-]*\w|<[^>\s]*>')
EDGE_CASE_TOKENS = b"""[] () "" -1 0 -0.0 1e400 1e-400 true "x"@en "NaN" "sNaN" "NaN"^^xsd:double <x> _:b "[]"
"[[]]" "{}" "[null]" "1e99999999" 99999999999999999999999 "0001-01-01T00:00:00Z"^^xsd:dateTime vfr:exactValue
"9999-12-31T24:00:00-14:00"^^xsd:dateTime rdfs:subClassOf vfr:empty vfr:switchedOff""".split()


def check_condition(data):
    with suppress(ValueError):
        condition = parse_condition(data.decode())
        assert condition.evaluate({}) is None and str(condition)


def check_track(data):
    for pins in ((), PINS):
        check_source(TrackFile("fuzzed.trig", data), AuditOptions(pins), compare_values)


def replace_token(data, max_size, seed):
    """Mutate entire tokens, since most byte-level mutations only cause syntax errors."""
    rng, tokens = random.Random(seed), list(TOKEN.finditer(data))
    if not tokens or rng.random() < 0.1:
        return atheris.Mutate(data, max_size)
    token, other_token = rng.choice(tokens), rng.choice(tokens)[0]
    mutated_literal = b'"' + atheris.Mutate(token[0].strip(b'"'), len(token[0]) + 20) + b'"'
    replacement = rng.choice(
        [other_token, rng.choice(EDGE_CASE_TOKENS), mutated_literal, token[0] + b", " + other_token]
    )
    if rng.random() < 0.2:
        return data.replace(token[0], replacement)[:max_size]
    return (data[: token.start()] + replacement + data[token.end() :])[:max_size]


if __name__ == "__main__":
    target, *options = sys.argv[1:]
    tracks = [path.read_bytes() for path in (ROOT / "tests" / "formats").glob("*/*.ttl")]
    tracks.append(other_writer.TRACK.encode())
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(tracks if target == "track" else CONDITIONS):
            Path(corpus, str(number)).write_bytes(seed)
        arguments = [sys.argv[0], corpus, "-timeout=10", *options]
        if target == "track":
            atheris.Setup(arguments, check_track, custom_mutator=replace_token)
        else:
            atheris.Setup(arguments, check_condition)
        atheris.Fuzz()
