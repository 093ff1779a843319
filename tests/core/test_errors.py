import pickle

import pytest

from vfr.cli.output import format_flag
from vfr.core.errors import InputError, InvalidFieldError

HINT = "give {what_if} or {blank=absent}"


def test_hint_formats_as_python_keywords_and_cli_flags():
    error = InputError("holds {braces}", "a.csv", "line 2", hint=HINT)
    assert str(error) == "a.csv: line 2: holds {braces}: give `what_if=` or `blank='absent'`"
    assert (
        error.format_message(format_flag) == "a.csv: line 2: holds {braces}: give --what-if or --blank absent"
    )


@pytest.mark.parametrize(
    "error", [InputError("bad", location="x", hint=HINT), InvalidFieldError("bad", ("x",), HINT)]
)
def test_hint_survives_pickling_and_with_location(error):
    restored = pickle.loads(pickle.dumps(error)).with_location("a.csv")
    assert (restored.file, restored.location, restored.reason, restored.hint) == ("a.csv", "x", "bad", HINT)
