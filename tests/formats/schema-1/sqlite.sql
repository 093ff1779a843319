BEGIN TRANSACTION;
CREATE TABLE attempts (address text PRIMARY KEY, failures integer NOT NULL, expires double precision NOT NULL);
CREATE TABLE keys (
    digest text PRIMARY KEY,
    line text NOT NULL,
    person text NOT NULL,
    credential_id text UNIQUE,
    sign_count bigint NOT NULL DEFAULT 0
);
CREATE TABLE leases (run text PRIMARY KEY, person text NOT NULL, expires double precision NOT NULL);
CREATE TABLE notices (
    digest text PRIMARY KEY,
    told_entry integer NOT NULL DEFAULT 0,
    told_time double precision NOT NULL DEFAULT 0,
    next_try double precision NOT NULL DEFAULT 0,
    failures integer NOT NULL DEFAULT 0
);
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
INSERT INTO "runs" VALUES('55faf5eb0a3b57e2c21160a5c8a8c7eb',1,1,'"cleared"','"refunds"','4fdc1db8ceef1064f9b8aa6f7c60cdc4','cleared',1799415322.6129661);
INSERT INTO "runs" VALUES('80cfa3e7f28dde4df64436b652230aff',2,2,'"waiting"','"refunds"','4fdc1db8ceef1064f9b8aa6f7c60cdc4','waiting',1799415322.630919);
CREATE TABLE secrets (
    digest text PRIMARY KEY,
    kind text NOT NULL,
    person text,
    expires double precision NOT NULL
);
INSERT INTO "secrets" VALUES('83d2c96b22b7e3723821be283e2b6fe8c3efb3afd97d4663d018175f115c225b','invitation','7b9568f4c3ae69dc52267a41eb8bf822',1799674522.6427743);
CREATE TABLE service (
    version integer NOT NULL,
    secret text NOT NULL,                 -- which marks the challenges that this service gave out
    url text,                             -- with which it was last started
    followed integer NOT NULL DEFAULT 0,  -- the queue has taken in the ledger up to this entry
    followed_digest text
);
INSERT INTO "service" VALUES(1,'a3fbfac566171412371a303ede84ae0944a3237cf241f3e046c69474414e325c',NULL,2,'35b62821c91336f2e65e6448576d67304ab8fc22585b201c77fb773a2c382dfa');
CREATE TABLE tasks (
    run text NOT NULL,
    kind text NOT NULL,
    role text NOT NULL,            -- a digest, or empty for anyone
    barred text NOT NULL,          -- the digests of the people whose review would not count
    first_entry integer NOT NULL,
    opened integer NOT NULL,       -- the entry since which it has stood as it does
    due double precision
);
INSERT INTO "tasks" VALUES('80cfa3e7f28dde4df64436b652230aff','review','eab762a03fd979a04cc4706e6536d382','',2,2,1799588122.630919);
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
INSERT INTO "terms" VALUES('7b9568f4c3ae69dc52267a41eb8bf822','reviewer-7','reviewer','["finance"]','[]',1799415322.6426575,NULL);
CREATE TABLE tokens (
    digest text PRIMARY KEY,
    name text NOT NULL UNIQUE,
    ops text NOT NULL,
    created double precision NOT NULL
);
INSERT INTO "tokens" VALUES('5e99515742dbc5250c1bc369386f45f9d67da7bbd1b32f47cd566b4cad2ca9a1','billing','["refunds"]',1799415322.6434164);
CREATE UNIQUE INDEX present_terms ON terms (person) WHERE until IS NULL;
CREATE INDEX runs_by_time ON runs (started, first_entry);
CREATE INDEX runs_by_op ON runs (op_digest, started, first_entry);
CREATE INDEX runs_by_stage ON runs (stage, started, first_entry);
CREATE INDEX tasks_by_run ON tasks (run);
CREATE INDEX tasks_in_order ON tasks (role, first_entry);
CREATE INDEX tasks_by_deadline ON tasks (role, due) WHERE due IS NOT NULL;
CREATE INDEX tasks_by_opening ON tasks (opened);
COMMIT;
