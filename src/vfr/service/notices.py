"""Notify reviewers of new and overdue tasks. A notice has counts and a link, and no run data."""

import logging

import apprise

from vfr.core.errors import InputError
from vfr.core.text import format_count
from vfr.service import limits
from vfr.service.settings import Settings
from vfr.service.state.database import StateDatabase, hash_text

logger = logging.getLogger(__name__)
_SEND_TIMEOUT_SECONDS = 60
_COUNT_NEW_SQL = "SELECT count(DISTINCT run) FROM tasks WHERE opened > $1 AND opened <= $2"
_COUNT_OVERDUE_SQL = """SELECT count(DISTINCT run) FROM tasks
    WHERE opened <= $2 AND due <= $4 AND (due > $3 OR opened > $1)"""


class Notifier:
    """Sends to one URL, coordinating with other processes. Raises InputError if Apprise rejects the URL."""

    def __init__(self, database: StateDatabase, settings: Settings, url_number: int) -> None:
        url = settings.notify[url_number - 1]
        self._database, self._link, self._digest = database, f"{settings.url}/", hash_text(url)
        self._name = f"notification URL {url_number}"  # the URL itself contains secrets
        self._apprise = apprise.Apprise()
        if not self._apprise.add(url) or len(self._apprise) != 1:
            raise InputError(f"{self._name} is invalid: expected a single Apprise URL", hint="check {notify}")

    @classmethod
    def create_all(cls, database: StateDatabase, settings: Settings) -> list[Notifier]:
        """Create a Notifier for each URL in `settings.notify`."""
        return [cls(database, settings, index + 1) for index in range(len(settings.notify))]

    def send_notice(self, now: float) -> None:
        """Send one notice for all unreported tasks, unless `now` is before the next attempt time."""
        query = self._database.query
        select_sql = """SELECT told_entry, told_time, next_try, failures, (SELECT followed FROM service)
            FROM notices WHERE digest = $1"""
        if not (rows := query(select_sql, self._digest)):
            query("INSERT INTO notices (digest) VALUES ($1) ON CONFLICT DO NOTHING", self._digest)
            return self.send_notice(now)
        notified_entry, notified_time, next_attempt_time, failure_count, synced_entry = rows[0]
        if now < next_attempt_time:
            return None
        [(new_count,)], [(overdue_count,)] = (
            query(_COUNT_NEW_SQL, notified_entry, synced_entry),
            query(_COUNT_OVERDUE_SQL, notified_entry, synced_entry, notified_time, now),
        )
        # If this process dies while sending, another retries after the claim expires.
        claim_sql = "UPDATE notices SET next_try = $3 WHERE digest = $1 AND next_try = $2 RETURNING 1"
        if not (
            (new_count or overdue_count)
            and query(claim_sql, self._digest, next_attempt_time, now + 2 * _SEND_TIMEOUT_SECONDS)
        ):
            return None
        if self._send_message(new_count, overdue_count):
            state = synced_entry, now, now + limits.NOTICE_INTERVAL_SECONDS, 0
        else:
            backoff_seconds = min(
                limits.NOTICE_RETRY_SECONDS * 2 ** min(failure_count, 10), limits.MAX_RETRY_SECONDS
            )
            logger.warning("could not send to %s, and will try again in %d s", self._name, backoff_seconds)
            state = notified_entry, notified_time, now + backoff_seconds, failure_count + 1
        update_sql = """UPDATE notices SET told_entry = $2, told_time = $3, next_try = $4, failures = $5
            WHERE digest = $1"""
        query(update_sql, self._digest, *state)
        return None

    def _send_message(self, new_count: int, overdue_count: int) -> bool:
        lines = [f"New for review: {format_count(new_count, 'run')}."] * bool(new_count)
        lines += [f"Now overdue: {format_count(overdue_count, 'run')}."] * bool(overdue_count)
        return bool(
            self._apprise.notify(
                "\n".join([*lines, self._link]),
                "Reviews are overdue" if overdue_count else "Runs wait for review",
                apprise.NotifyType.WARNING if overdue_count else apprise.NotifyType.INFO,
                timeout=_SEND_TIMEOUT_SECONDS,
            )
        )
