"""Requests that share one commit. All runs here are made up."""

import asyncio
import json

from ledgers import read_index_lines
from services import Site, make_refund

from vfr.core.errors import InputError
from vfr.service.api import recorder


def record_concurrently(runs):
    service = Site().service
    run_recorder, op = recorder.Recorder(service), service.settings.policies[0].name

    async def record_all():
        requests = (run_recorder.record_run(json.dumps(run).encode(), op) for run in runs)
        return await asyncio.gather(*requests, return_exceptions=True)

    return asyncio.run(record_all())


def test_invalid_run_fails_only_its_own_request(ledger_location):
    first_result, invalid_result, last_result = record_concurrently(
        [make_refund("a"), {"id": "b", "readings": 7}, make_refund("c")]
    )
    assert isinstance(invalid_result, InputError)
    assert (first_result.is_new, last_result.is_new, len(read_index_lines())) == (True, True, 2)


def test_unexpected_exception_is_logged_and_fails_only_its_own_request(ledger_location, monkeypatch, caplog):
    prepare_track = recorder.prepare_track

    def raise_for_run_b(track):
        if track.run.id == "b":
            raise ZeroDivisionError
        return prepare_track(track)

    monkeypatch.setattr(recorder, "prepare_track", raise_for_run_b)
    first_result, failed_result, last_result = record_concurrently(
        [make_refund("a"), make_refund("b"), make_refund("c")]
    )
    assert isinstance(failed_result, ZeroDivisionError)
    assert (first_result.is_new, last_result.is_new, len(read_index_lines())) == (True, True, 2)
    assert "a batch raised ZeroDivisionError" in caplog.text
