"""Reassemble entries from their stored sections."""

from collections.abc import Iterable

from vfr.ledger.migrations import Row


class Sections:
    """The sections and text of complete runs, from one database snapshot."""

    def __init__(self, rows: Iterable[Row]) -> None:
        """Each row is a number, a key, `extends` and `section`, and then `shared` and `text` or nulls."""
        self.latest_by_key: dict[str, int] = {}
        """The number of each run's last entry, by its key."""
        self._sections: dict[int, tuple[int | None, bytes | None]] = {}
        self._texts: dict[int, tuple[int | None, bytes | None]] = {}
        for number, key, extends, section, shared_length, text in sorted(rows):
            self._sections[number] = (self.latest_by_key.get(key.hex, 0) if extends else None, section)
            self._texts[number] = shared_length, text
            self.latest_by_key[key.hex] = number

    def read(self, number: int) -> bytes | None:
        """Return the bytes of entry `number`, or None if any of its sections is missing."""
        parts = []
        next_number: int | None = number
        while next_number is not None:
            next_number, section = self._sections.get(next_number, (None, None))
            if section is None:
                return None
            parts.append(section)
        return b"".join(reversed(parts))

    def read_text(self, number: int) -> bytes:
        """Return the text of entry `number`, which is empty if there is none."""
        shared_length, text = self._texts.get(number, (None, None))
        return b"" if text is None else (self.read(number) or b"")[:shared_length] + text
