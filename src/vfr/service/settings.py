"""The service's configuration."""

from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.core.origins import DEFAULT_URL, as_origin
from vfr.policy import Policy


@dataclass(frozen=True)
class Settings:
    """Configuration shared by all of a service's processes. Raises InputError if it is invalid."""

    ledger: str = field(repr=False)
    policies: tuple[Policy, ...]
    url: str = DEFAULT_URL
    """The public origin, without a trailing slash."""
    notify: tuple[str, ...] = field(default=(), repr=False)
    """Apprise URLs."""
    decision_worker_count: int = 0
    """The number of worker processes that decide and store runs under load."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "url", as_origin(self.url))
        if not self.policies:
            raise InputError("the service requires at least one policy", hint="give {policy}")
        policies_by_date = {(policy.name, policy.effective_from): policy for policy in self.policies}
        for policy in self.policies:
            if policies_by_date[policy.name, policy.effective_from] != policy:
                message = (
                    f"two policies for the Op {format_truncated(policy.name)} take effect at the same time"
                )
                raise InputError(message, hint="give the later one its `effective_from`")

    @property
    def rp_id(self) -> str:
        """The host name that passkeys are bound to."""
        return urlsplit(self.url).hostname or ""

    @property
    def is_https(self) -> bool:
        """Whether browsers reach the service over TLS."""
        return self.url.startswith("https:")


def is_loopback(host: str) -> bool:
    """Return whether `host` is localhost or a loopback address."""
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
