"""The importers by name, and file format detection."""

import re
from collections.abc import Callable
from typing import NamedTuple

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.files.documents import split_documents
from vfr.files.text import decode_text
from vfr.importers import deepeval, inspect_ai, mlflow, opentelemetry, promptfoo, table
from vfr.importers.logs import LogDocuments
from vfr.importers.options import ImportOptions
from vfr.importers.raw import RawAnswers


class LogImporter(NamedTuple):
    """The functions that detect one tool's JSON from its first document, and read it."""

    title: str
    is_supported_document: Callable[[object], bool]
    read_log: Callable[[LogDocuments], RawAnswers]


_LOG_IMPORTERS = frozendict(
    {
        "inspect": LogImporter("an Inspect AI log", inspect_ai.is_supported_document, inspect_ai.read_log),
        "promptfoo": LogImporter("promptfoo's results", promptfoo.is_supported_document, promptfoo.read_log),
        "mlflow": LogImporter("MLflow's traces", mlflow.is_supported_document, mlflow.read_log),
        "otel": LogImporter("OTLP JSON", opentelemetry.is_supported_document, opentelemetry.read_log),
        "deepeval": LogImporter("a DeepEval test run", deepeval.is_supported_document, deepeval.read_log),
    }
)
IMPORTERS = ("table", *_LOG_IMPORTERS)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')


def read_raw_answers(data: bytes, file: str, options: ImportOptions) -> RawAnswers:
    """Parse `data` with `options.importer`, or else the detected importer. Raises InputError."""
    name = options.importer
    if name not in (None, *IMPORTERS):
        raise InputError(f"unknown importer {format_truncated(name)}: expected one of {', '.join(IMPORTERS)}")
    if name in (None, "inspect") and (archive := inspect_ai.open_archive(data)):
        _reject_columns_option(options)
        return inspect_ai.read_archive(archive)
    text = decode_text(data, file)
    if name == "table" or not (name or _JSON_START.match(text) or file.lower().endswith((".json", ".jsonl"))):
        return table.read_table_answers(text, file, options)
    _reject_columns_option(options)
    documents = LogDocuments(split_documents(text, file))
    candidates = [_LOG_IMPORTERS[name]] if name else list(_LOG_IMPORTERS.values())
    for importer in candidates:
        if importer.is_supported_document(documents.first):
            return importer.read_log(documents)
    raise InputError(f"is JSON, but not {', nor '.join(importer.title for importer in candidates)}")


def _reject_columns_option(options: ImportOptions) -> None:
    if options.columns:
        raise InputError("is a log, which has no columns", hint="omit {columns}")
