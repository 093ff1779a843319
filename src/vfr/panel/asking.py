"""The public functions that send cases to a panel and record the runs."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from vfr.core.errors import VfrError
from vfr.files.documents import Document
from vfr.files.text import StrPath
from vfr.panel.batch import AskOptions, PanelBatch
from vfr.panel.caller import run_blocking
from vfr.recording.batch import record_drafts
from vfr.recording.draft import Draft
from vfr.recording.record import record
from vfr.recording.recorded import Recorded
from vfr.track import Track

type CaseLike = Mapping[str, Any] | StrPath
"""A run whose panel readings specify the questions, as its parsed content or its path."""


def ask(case: CaseLike, **options: Unpack[AskOptions]) -> Track:
    """Send a case to a panel, and record the run as `record` does.

    A failed call is recorded, not raised. After an interruption, ask again with the same run id: completed
    calls are not repeated.

    Args:
        case: A run whose panel readings specify the questions, as a mapping or a path.
        policy: A `Policy`, its parsed content, or the path of its file. Required.
        panel: A `Panel`, its parsed content, or the path of its file. Required.
        to: The file or directory to write the Track to.
        ledger: The directory or URL of the ledger to append the Track to, instead of `to`.
        advice: The result of `advise`, or the path of an advice file, to record with the findings.
        embed: The name or directory of a sentence model, which computes the embeddings of readers readings.
        progress: Called with the number of finished calls and the total, after each call.

    Returns:
        The Track of the run.

    Raises:
        InputError: The case, the policy, the panel or the destination is invalid, or an environment variable
            is not set.
        StorageError: The Track, or the journal of completed calls, cannot be written.
        VfrError: The `ask` extra is not installed.
    """
    batch = _make_single_case_batch(case, options)
    run_blocking(batch.send_calls)
    return _record_single_case(batch, options)


async def ask_async(case: CaseLike, **options: Unpack[AskOptions]) -> Track:
    """Run `ask` without blocking the event loop. A cancelled task can be resumed like an interrupted `ask`.

    Args:
        case: A run whose panel readings specify the questions, as a mapping or a path.
        **options: `policy`, `panel`, `to`, `ledger`, `advice`, `embed` and `progress`, as for `ask`.

    Returns:
        The Track of the run.

    Raises:
        InputError: The case, the policy, the panel or the destination is invalid.
        StorageError: The Track, or the journal of completed calls, cannot be written.
        VfrError: The `ask` extra is not installed.
    """
    batch = await asyncio.to_thread(_make_single_case_batch, case, options)
    await batch.send_calls()
    return await asyncio.to_thread(_record_single_case, batch, options)


def ask_many(
    cases: Iterable[Mapping[str, Any]] | StrPath, **options: Unpack[AskOptions]
) -> list[Recorded | VfrError]:
    """Send several cases to a panel, and record each run. An invalid case does not affect the others.

    Args:
        cases: An iterable of mappings, or the path of a JSON Lines file.
        **options: `policy`, `panel`, `to`, `ledger`, `advice`, `embed` and `progress`, as for `ask`. `to` is
            a directory.

    Returns:
        For each case, in order, its result as `record_many` returns it, or its error.

    Raises:
        InputError: The policy, the panel or the destination is invalid.
        StorageError: The ledger is not writable, or the journal of completed calls cannot be written.
        VfrError: The `ask` extra is not installed.
    """
    batch = PanelBatch(Draft.from_runs(cases, "case"), many=True, **options)
    run_blocking(batch.send_calls)
    results = list(
        record_drafts(batch.build_drafts(), batch.policy, to=options.get("to"), ledger=options.get("ledger"))
    )
    batch.discard_journals(all_recorded=all(isinstance(result, Recorded) for result in results))
    return results


def _make_single_case_batch(case: CaseLike, options: AskOptions) -> PanelBatch:
    draft = Draft.from_run(case) if isinstance(case, Mapping) else Draft(Document.read(case))
    return PanelBatch([draft], many=False, **options)


def _record_single_case(batch: PanelBatch, options: AskOptions) -> Track:
    run = batch.build_drafts()[0].build_track(batch.policy).run
    track = record(run, policy=batch.policy, to=options.get("to"), ledger=options.get("ledger"))
    batch.discard_journals()
    return track
