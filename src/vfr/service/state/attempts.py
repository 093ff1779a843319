"""Failed authentication attempts, counted by client address across all of the service's processes."""

import time
from ipaddress import IPv6Address, ip_address, ip_network

from vfr.service import limits
from vfr.service.state.database import StateDatabase, hash_text


def count_failure(database: StateDatabase, address: str) -> bool:
    """Count a failure, and return whether `address` is still within MAX_FAILED_ATTEMPTS."""
    now, address_digest = time.time(), hash_text(_get_client_network(address))
    select_sql = "SELECT failures FROM attempts WHERE address = $1 AND expires > $2"
    rows = database.query(select_sql, address_digest, now)
    if rows and rows[0][0] >= limits.MAX_FAILED_ATTEMPTS:
        return False  # without a write, so that a flood does not block other writers
    if not rows:
        database.query("DELETE FROM attempts WHERE expires <= $1", now)
    upsert_sql = """INSERT INTO attempts VALUES ($1, 1, $2)
        ON CONFLICT (address) DO UPDATE SET failures = attempts.failures + 1 RETURNING failures"""
    [(failure_count,)] = database.query(upsert_sql, address_digest, now + limits.ATTEMPT_WINDOW_SECONDS)
    return bool(failure_count <= limits.MAX_FAILED_ATTEMPTS)


def _get_client_network(address: str) -> str:
    """Return the rate-limit key of `address`: for IPv6 its /64, which one client controls."""
    try:
        parsed_address = ip_address(address)
    except ValueError:
        return address
    if isinstance(parsed_address, IPv6Address):
        return str(parsed_address.ipv4_mapped or ip_network((int(parsed_address), 64), strict=False))
    return address
