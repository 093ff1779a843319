"""WebAuthn challenges. Requesting one needs no credentials, so it stores nothing."""

import hmac
import secrets
import time

from vfr.service import limits
from vfr.service.state.database import StateDatabase, hash_text


class Challenges:
    """Single-use challenges, valid for CHALLENGE_TTL_SECONDS in any of the service's processes."""

    def __init__(self, database: StateDatabase) -> None:
        self._database = database
        self._key = bytes.fromhex(database.query("SELECT secret FROM service")[0][0])

    def create_challenge(self) -> bytes:
        """Create a challenge. It is longer than a SHA-256 digest, so it never equals a review's challenge."""
        return self._append_mac(
            (int(time.time()) + limits.CHALLENGE_TTL_SECONDS).to_bytes(8) + secrets.token_bytes(16)
        )

    def consume_challenge(self, challenge: bytes) -> bool:
        """Consume `challenge`, and return whether it was authentic, unexpired and unused.

        Verify the passkey's signature on it first.
        """
        expiry_time = int.from_bytes(challenge[:8])
        if not hmac.compare_digest(challenge, self._append_mac(challenge[:24])) or expiry_time < time.time():
            return False
        insert_sql = (
            "INSERT INTO secrets VALUES ($1, 'challenge', NULL, $2) ON CONFLICT DO NOTHING RETURNING 1"
        )
        # Retained past its expiry, since another machine's clock may be behind.
        return bool(
            self._database.query(
                insert_sql, hash_text(challenge.hex()), expiry_time + limits.CHALLENGE_TTL_SECONDS
            )
        )

    def derive_user_handle(self, person_digest: str) -> bytes:
        """Return the 64-byte WebAuthn user handle of the person with `person_digest`.

        It is keyed with the service's random secret, so it reveals nothing about the id and differs between
        services. It is stable, so after a reset an authenticator replaces the revoked passkey.
        """
        return hmac.digest(self._key, f"user-handle:{person_digest}".encode(), "sha512")

    def _append_mac(self, payload: bytes) -> bytes:
        return payload + hmac.digest(self._key, payload, "sha256")
