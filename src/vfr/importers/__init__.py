"""Import answer matrices from tables and eval logs. Each importer returns `RawAnswers`."""

from vfr.importers.file import AnswersFile, read_answers

__all__ = ["AnswersFile", "read_answers"]
