"""Record AI pipeline runs as RDF Tracks, and derive every decision again from the graph."""

lazy from vfr.analysis.fitting.fit import Fit, fit
lazy from vfr.analysis.metrics.compare import metrics
lazy from vfr.analysis.metrics.prove import prove
lazy from vfr.analysis.metrics.reach import reach
lazy from vfr.analysis.metrics.sweep import sweep
lazy from vfr.analysis.runs.calibrate import Calibration, calibrate
lazy from vfr.analysis.runs.replay import Replay, replay
lazy from vfr.analysis.runs.trend import trend
lazy from vfr.core.errors import (
    InputError,
    LedgerError,
    MetricError,
    NoSuchRunError,
    RunChangedError,
    RunClosedError,
    RunErasedError,
    RunIdTakenError,
    StorageError,
    VfrError,
)
lazy from vfr.core.progress import observe_progress
lazy from vfr.core.rules import Finding
lazy from vfr.decision import Clearance, Decision, decide
lazy from vfr.evaluators.metric import Metric
lazy from vfr.files.documents import load_policy
lazy from vfr.importers import read_answers
lazy from vfr.ledger.checkpoint import keygen
lazy from vfr.panel.advice import Advice, advise, advise_async
lazy from vfr.panel.asking import ask, ask_async, ask_many
lazy from vfr.panel.cases import generate_cases
lazy from vfr.panel.embeddings import embed
lazy from vfr.panel.model import Panel
lazy from vfr.policy import Policy
lazy from vfr.policy.roster import Roster
lazy from vfr.recording.erasure import ErasedRun
lazy from vfr.recording.ledger import Ledger
lazy from vfr.recording.open_run import OpenRun
lazy from vfr.recording.pending import Owed
lazy from vfr.recording.record import record, record_many
lazy from vfr.recording.recorded import Recorded
lazy from vfr.recording.status import Status
lazy from vfr.reporting.page.report import Report, report
lazy from vfr.reporting.story.build import show
lazy from vfr.reporting.story.model import Story
lazy from vfr.run import Artifact, Review, Run, Signature
lazy from vfr.sparql.export import export
lazy from vfr.sparql.query import query
lazy from vfr.sparql.result import QueryResult
lazy from vfr.sparql.stock import stock_queries
lazy from vfr.track import Track
lazy from vfr.verification.audit import recompute, verify
lazy from vfr.verification.cluster import cluster
lazy from vfr.verification.result import Verification
lazy from vfr.verification.shapes import shapes

__all__ = [
    "Advice",
    "Artifact",
    "Calibration",
    "Clearance",
    "Decision",
    "ErasedRun",
    "Finding",
    "Fit",
    "InputError",
    "Ledger",
    "LedgerError",
    "Metric",
    "MetricError",
    "NoSuchRunError",
    "OpenRun",
    "Owed",
    "Panel",
    "Policy",
    "QueryResult",
    "Recorded",
    "Replay",
    "Report",
    "Review",
    "Roster",
    "Run",
    "RunChangedError",
    "RunClosedError",
    "RunErasedError",
    "RunIdTakenError",
    "Signature",
    "Status",
    "StorageError",
    "Story",
    "Track",
    "Verification",
    "VfrError",
    "advise",
    "advise_async",
    "ask",
    "ask_async",
    "ask_many",
    "calibrate",
    "cluster",
    "decide",
    "embed",
    "export",
    "fit",
    "generate_cases",
    "keygen",
    "load_policy",
    "metrics",
    "observe_progress",
    "prove",
    "query",
    "reach",
    "read_answers",
    "recompute",
    "record",
    "record_many",
    "replay",
    "report",
    "shapes",
    "show",
    "stock_queries",
    "sweep",
    "trend",
    "verify",
]
