"""Options for importing a table or an eval log."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, get_args

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated

Blank = Literal["cant-tell", "absent", "unasked"]


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """The options of `read_answers`, plus `each_fact`. Raises InputError if they are invalid or conflict."""

    importer: str | None = None
    columns: Mapping[str, str] | str | None = None
    checkers: Sequence[str] | str = ()
    blank: Blank | None = None
    cutoffs: Mapping[str, Decimal | float] = field(default_factory=dict)
    each_fact: bool = False

    def __post_init__(self) -> None:
        if self.blank not in (None, *get_args(Blank)):
            raise InputError(
                f"invalid blank value {format_truncated(self.blank)}: expected cant-tell, absent or unasked"
            )
        if self.blank == "unasked" and not self.each_fact:
            raise InputError(
                "a single matrix needs an answer from every checker for every fact",
                hint="{blank=unasked} requires {each_fact}, when recording",
            )

    def select_checkers(self, known_names: Collection[str]) -> list[str]:
        """Return `checkers` as a list. A string is split at commas, except within one of `known_names`."""
        if not isinstance(self.checkers, str):
            return list(self.checkers)
        names, parts = [], self.checkers.split(",")
        while parts:
            lengths = range(len(parts), 0, -1)
            length = next(
                (part_count for part_count in lengths if ",".join(parts[:part_count]).strip() in known_names),
                1,
            )
            names.append(",".join(parts[:length]).strip())
            del parts[:length]
        return names
