"""A token's operations on a stored run, restricted to the token's Ops."""

from typing import NamedTuple

from vfr.core.errors import RunClosedError, RunErasedError
from vfr.recording.backend.local import LocalBackend
from vfr.recording.backend.protocol import Candidate, RunBackend
from vfr.recording.credentials import mask_credentials
from vfr.recording.outputs import normalize_output
from vfr.recording.status import Status
from vfr.service.api.messages import CloseRequest, ReleaseRequest
from vfr.service.service import Service
from vfr.service.state.tokens import Token
from vfr.track import Track


class RunAccess(NamedTuple):
    """Access to run `id` with `token`. Its methods block, and raise NoSuchRunError and StorageError."""

    service: Service
    token: Token
    id: str

    @property
    def _backend(self) -> RunBackend:
        return LocalBackend(self.service.ledger.store, self.token.ops)

    def get_status(self) -> Status:
        """Return the run's current status under the service's policies and roster."""
        return self._backend.get_status(
            self.id, self.service.settings.policies, self.service.people.get_roster()
        )

    def get_candidate(self) -> Candidate:
        """Return the candidate. Raises RunErasedError."""
        candidate = self._backend.get_candidate(self.id)
        if candidate.is_erased:
            raise RunErasedError("the run was erased")
        return candidate

    def release_run(self, request: ReleaseRequest) -> Status:
        """Release the run. The result is truthy only for the one call that succeeds."""
        policies, roster = self.service.settings.policies, self.service.people.get_roster()
        return self._backend.release_run(self.id, request.output, policies, roster)

    def close_run(self, request: CloseRequest) -> Status:
        """Record the outcome. Idempotent: raises RunClosedError only if the stored closing differs."""
        try:
            track = self._backend.close(self.id, request.outcome, request.output, request.reason)
        except RunClosedError:
            if not _is_closed_as((status := self.get_status()).track, request):
                raise
            self.service.ledger.store.sync_entries()  # the first attempt may have been killed before its sync
            return status
        return Status.from_track(track, "", self.service.settings.policies, self.service.people.get_roster())


def _is_closed_as(track: Track, request: CloseRequest) -> bool:
    run = track.run
    stored_digest = run.closing_output and run.closing_output.sha256
    request_digest = request.output and normalize_output(track, request.output).sha256
    if track.erasure and stored_digest is None:
        request_digest = None  # closing an erased run records no output
    reason = request.reason and mask_credentials(request.reason)
    return (run.outcome, run.reason, stored_digest) == (request.outcome, reason, request_digest)
