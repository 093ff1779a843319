-- Version 1 of the service's own tables, for SQLite and PostgreSQL alike.
-- Times are seconds since 1970. Users' names are JSON, since PostgreSQL's text cannot hold a NUL, and are
-- looked up by their digests, since its indexes cannot hold long text.

-- One row. Transactions are serialized by updating it.
CREATE TABLE service (
    version integer NOT NULL,
    secret text NOT NULL,                 -- the HMAC key for challenges and user handles
    url text,                             -- the service's origins, most recent last
    followed integer NOT NULL DEFAULT 0,  -- the last ledger entry applied to the queue
    followed_digest text
);

-- The roster: a row for each interval in which a person's roles and keys were unchanged.
CREATE TABLE terms (
    person text NOT NULL,
    id text NOT NULL,
    kind text NOT NULL,
    roles text NOT NULL,
    keys text NOT NULL,
    since double precision NOT NULL,
    until double precision,
    PRIMARY KEY (person, since)
);
CREATE UNIQUE INDEX present_terms ON terms (person) WHERE until IS NULL;

-- Every key ever registered. A key from `vfr keygen` has no credential id.
CREATE TABLE keys (
    digest text PRIMARY KEY,
    line text NOT NULL,
    person text NOT NULL,
    credential_id text UNIQUE,
    sign_count bigint NOT NULL DEFAULT 0
);

-- Invitations, sessions and consumed challenges.
CREATE TABLE secrets (
    digest text PRIMARY KEY,
    kind text NOT NULL,
    person text,
    expires double precision NOT NULL
);

CREATE TABLE tokens (
    digest text PRIMARY KEY,
    name text NOT NULL UNIQUE,
    ops text NOT NULL,
    created double precision NOT NULL
);

CREATE TABLE attempts (address text PRIMARY KEY, failures integer NOT NULL, expires double precision NOT NULL);

-- `runs` and `tasks` are derived from the ledger, and can be rebuilt from it.
CREATE TABLE runs (
    key text PRIMARY KEY,
    first_entry integer NOT NULL,
    last_entry integer NOT NULL,
    id text NOT NULL,
    op text NOT NULL,
    op_digest text NOT NULL,
    stage text NOT NULL,
    started double precision NOT NULL
);
CREATE INDEX runs_by_time ON runs (started, first_entry);
CREATE INDEX runs_by_op ON runs (op_digest, started, first_entry);
CREATE INDEX runs_by_stage ON runs (stage, started, first_entry);

CREATE TABLE tasks (
    run text NOT NULL,
    kind text NOT NULL,
    role text NOT NULL,            -- a digest, or empty for anyone
    barred text NOT NULL,          -- the digests of the people whose review would not count
    first_entry integer NOT NULL,
    opened integer NOT NULL,       -- the entry that created or last changed the task
    due double precision
);
CREATE INDEX tasks_by_run ON tasks (run);
CREATE INDEX tasks_in_order ON tasks (role, first_entry);
CREATE INDEX tasks_by_deadline ON tasks (role, due) WHERE due IS NOT NULL;
CREATE INDEX tasks_by_opening ON tasks (opened);

CREATE TABLE leases (run text PRIMARY KEY, person text NOT NULL, expires double precision NOT NULL);

-- The delivery progress of each notification URL.
CREATE TABLE notices (
    digest text PRIMARY KEY,
    told_entry integer NOT NULL DEFAULT 0,
    told_time double precision NOT NULL DEFAULT 0,
    next_try double precision NOT NULL DEFAULT 0,
    failures integer NOT NULL DEFAULT 0
);
