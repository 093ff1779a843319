"""Build run drafts from run documents, an answers file, or both."""

from decimal import Decimal
from typing import Any

from vfr.core.errors import InputError, InvalidFieldError
from vfr.evaluators.metric import MetricVariable
from vfr.files.documents import Document, read_run_documents
from vfr.files.text import StrPath
from vfr.importers.file import AnswersFile, ImportedRun
from vfr.importers.reimport import FactRun, make_track_finder, reconcile_runs
from vfr.policy import Policy
from vfr.recording.draft import Draft


def build_drafts(
    policy: Policy,
    run_file: str | None,
    answers: AnswersFile | None,
    id: str | None,
    *,
    to: StrPath | None = None,
    ledger: StrPath | None = None,
) -> list[Draft]:
    """Return the drafts to record in `to` or `ledger`. Raises InputError for an error that affects all."""
    documents = read_run_documents(run_file) if run_file else []
    if not answers and id is None:
        return [Draft(document) for document in documents]
    if len(documents) > 1:
        raise InputError("contains several runs", run_file, hint="{answers} and {id} require a single run")
    document = documents[0] if documents else Document("{}", answers.path if answers else "", has_lines=False)
    with document.locate_errors():
        run = document.load()
        if not isinstance(run, dict):
            raise InvalidFieldError("must be a mapping of keys to values")
        run |= {} if id is None else {"id": id}
        if not answers:
            return [Draft(document, run)]
        variable, cutoffs = _select_metric_variable(policy, answers.variable)
        imported_runs = answers.read(cutoffs)
        if not answers.each_fact:
            return [Draft(document, _merge_imported_run(run, variable, imported_runs[0]))]
        facts = [
            _build_fact_run(_merge_imported_run(run, variable, imported_run), imported_run, answers)
            for imported_run in imported_runs
        ]
    if not facts:
        raise InputError("has no facts", answers.path, hint="{each_fact} has no runs to record")
    find_track = make_track_finder(to, ledger)
    if find_track is None:
        return [Draft(document, fact.run) for fact in facts]
    return reconcile_runs(facts, document, policy, variable, find_track)


def _build_fact_run(run: dict[str, Any], imported_run: ImportedRun, answers: AnswersFile) -> FactRun:
    # Explicitly selected checkers are expected for every fact.
    unlisted_checkers = frozenset() if answers.checkers else imported_run.unlisted_checkers
    return FactRun(run | {"id": answers.id_prefix + imported_run.answers.facts[0]}, unlisted_checkers)


def _merge_imported_run(run: dict[str, Any], variable: str, imported_run: ImportedRun) -> dict[str, Any]:
    readings, sources, tags = run.get("readings", {}), run.get("sources", []), run.get("tags", {})
    if not (isinstance(readings, dict) and isinstance(sources, list) and isinstance(tags, dict)):
        return run  # rejected later, by validation
    if variable in readings:
        raise InvalidFieldError("is given twice", ("readings", variable), "remove it, or omit {answers}")
    return {
        **({"started": imported_run.started} if imported_run.started else {}),
        **run,
        "readings": readings | {variable: imported_run.answers},
        "sources": [*sources, imported_run.source],
        "tags": ({"trace_id": imported_run.trace_id} if imported_run.trace_id else {}) | tags,
    }


def _select_metric_variable(policy: Policy, requested_name: str | None) -> tuple[str, dict[str, Decimal]]:
    """Return the name and the cut-offs of the metric variable that the answers fill."""
    metrics = {
        name: variable for name, variable in policy.variables.items() if isinstance(variable, MetricVariable)
    }
    names = list(metrics)
    if requested_name in names or (requested_name is None and len(names) == 1):
        name = requested_name or names[0]
        return name, metrics[name].cutoffs or {}
    if not names:
        raise InputError("imported answers require a metric variable, but the policy has none")
    raise InputError(
        f"imported answers require one of the metric variables {', '.join(names)}",
        hint="select it with {variable}",
    )
