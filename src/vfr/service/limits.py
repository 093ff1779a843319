"""The service's limits. Times are in seconds."""

MAX_API_BODY_BYTES = 16 * 2**20
MAX_FORM_BYTES = 4 * 2**20
MAX_EDIT_LENGTH = 500_000  # fits MAX_FORM_BYTES, even with JSON escapes
MAX_RATIONALE_LENGTH = 10_000
MAX_PUBLIC_BODY_BYTES = 64 * 2**10  # for unauthenticated requests
INVITATION_TTL_SECONDS = 3 * 24 * 3600
SESSION_TTL_SECONDS = 12 * 3600
CHALLENGE_TTL_SECONDS = 300
LEASE_TTL_SECONDS = 600
MAX_POLL_SECONDS = 50  # below the 60-second timeout of most proxies
MAX_FAILED_ATTEMPTS = 20  # per client address and window
ATTEMPT_WINDOW_SECONDS = 60
MAX_NAME_LENGTH = 200  # of a person's id, a role, or a token's name
MAX_CREDENTIAL_ID_LENGTH = 1364  # WebAuthn's 1,023 bytes, in base64url
PAGE_SIZE = 500
NOTICE_INTERVAL_SECONDS = 60  # between two notices to one URL
NOTICE_RETRY_SECONDS = 10  # doubles after each further failure
MAX_RETRY_SECONDS = 900
