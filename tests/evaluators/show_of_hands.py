"""A made-up fifth evaluator that follows docs/architecture.md. Run this file as the `vfr` command."""

from fractions import Fraction
from typing import Annotated

import vfr.evaluators
from vfr.core.model import Names, Term
from vfr.core.tables import build_table
from vfr.evaluators.base import Domain, Evaluator, Reading, Result


class Hands(Reading):
    keyword = "ayes"

    ayes: Annotated[Names, Term("aye", key="ayes")] = ()
    noes: Annotated[Names, Term("no", key="noes")] = ()


class HandsResult(Result):
    margin: Annotated[int, Term("margin")]

    def votes(self, reading):
        return [*((name, "passed") for name in reading.ayes), *((name, "failed") for name in reading.noes)]

    def tables(self, reading, name):
        yield build_table(f"Hands behind {name}", ("voter", "vote"), self.votes(reading))


class HandsVariable(Evaluator[Hands]):
    rdf_class = "HandsVariable"
    keyword = "members"
    input = Hands

    members: Annotated[int, Term("members")]

    @property
    def domain(self):
        return Domain("number")

    def evaluate(self, reading, extracted=None):
        return HandsResult(
            value=Fraction(len(reading.ayes), self.members), margin=len(reading.ayes) - len(reading.noes)
        )


if __name__ == "__main__":
    built_in_evaluators = vfr.evaluators.evaluators
    vfr.evaluators.evaluators = lambda: iter([*built_in_evaluators(), HandsVariable])

    from vfr.cli import main

    main()
