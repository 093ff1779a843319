-- Version 1 of a ledger's schema. Only its owner can write to the tables: other roles call the functions.

CREATE TYPE vfr.state AS ENUM ('owes', 'open', 'sent', 'done', 'gone');

-- One row. A lock on this table serializes writers, so that numbers are committed in order, without gaps.
CREATE TABLE vfr.ledger (version integer NOT NULL, read_only text);
INSERT INTO vfr.ledger (version) VALUES (1);

CREATE TABLE vfr.entries (
    number integer PRIMARY KEY,
    revision integer NOT NULL,
    state vfr.state NOT NULL,
    format smallint NOT NULL,
    extends boolean NOT NULL,  -- whether the entry is the run's previous entry plus `section`, or `section` alone
    key uuid NOT NULL,
    token uuid,                -- idempotency token of the write, by which a retry finds its entry
    digest bytea NOT NULL,
    section bytea              -- null once a tombstone replaces a run of format 1
);
CREATE INDEX ON vfr.entries (key);

CREATE TABLE vfr.texts (
    number integer PRIMARY KEY,
    shared integer NOT NULL,  -- the number of leading bytes of the entry (its prefixes) that precede `text`
    text bytea NOT NULL
);

-- The current state of each run. It is derived from the entries, and an audit compares it with them.
CREATE TABLE vfr.runs (
    key uuid PRIMARY KEY,
    first integer NOT NULL,
    latest integer NOT NULL,
    state vfr.state NOT NULL,
    length integer NOT NULL,  -- of the latest entry, in bytes
    stored bigint NOT NULL,   -- the total size of its sections and text, in bytes
    erased integer NOT NULL,  -- the number of erased revisions
    digest bytea NOT NULL
);
CREATE INDEX ON vfr.runs (state, first) WHERE state IN ('owes', 'open', 'sent');

DO $$
BEGIN
    ALTER TABLE vfr.entries ALTER section SET COMPRESSION lz4;
    ALTER TABLE vfr.texts ALTER text SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;  -- the server's default is slower, and does as well
END $$;

CREATE TYPE vfr.new_entry AS (
    key uuid, revision integer, state vfr.state, format smallint, digest bytea, follows bytea, data bytea, text bytea
);

-- Acquire the writers' lock, and return the read-only mark, if any.
CREATE FUNCTION vfr.take_turn() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    LOCK TABLE vfr.ledger IN EXCLUSIVE MODE;
    RETURN (SELECT read_only FROM vfr.ledger);
END $$;

-- Delete the data that a run's entries record as erased. A grant on this function authorizes erasure.
CREATE FUNCTION vfr.finish_erasure(run uuid) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    numbers integer[];
BEGIN
    PERFORM vfr.take_turn();
    numbers := ARRAY(
        SELECT number FROM vfr.entries JOIN vfr.runs USING (key)
        WHERE key = run AND revision <= erased AND number < latest
    );
    DELETE FROM vfr.texts WHERE number = ANY (numbers);
    IF EXISTS (SELECT FROM vfr.entries WHERE key = run AND state = 'gone' AND format = 1) THEN
        UPDATE vfr.entries SET section = NULL WHERE number = ANY (numbers) AND section IS NOT NULL;
    END IF;
END $$;

-- Store `new` after the last entry, and return its number. The caller must hold the writers' lock.
CREATE FUNCTION vfr.put(new vfr.new_entry, write uuid) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    added integer := coalesce((SELECT max(number) FROM vfr.entries), 0) + 1;
    run vfr.runs;
    kept integer := 0;
    erases integer := 0;
    shared integer := position('\x0a0a'::bytea IN new.text);
BEGIN
    -- Read here, as `erased_revisions` reads it, so that no writer can pass an erasure off as another entry.
    IF position('\x0a'::bytea || 'run:erasure-'::bytea IN new.data) > 0 THEN
        SELECT coalesce(max(match[1]::integer) - 1, 0) INTO erases FROM regexp_matches(
            encode(new.data, 'escape'), '\nrun:erasure-([1-9][0-9]{0,5}) a vfr:Erasure ;(?=\n)', 'g'
        ) AS match;
    END IF;
    IF new.follows IS NOT NULL THEN
        SELECT * INTO run FROM vfr.runs WHERE key = new.key;
        -- What stands in for a run that is erased whole must not need the bytes that it erases.
        IF sha256(substr(new.data, 1, run.length)) = run.digest AND NOT (new.state = 'gone' AND new.format = 1) THEN
            kept := run.length;
        END IF;
        UPDATE vfr.runs SET
            latest = added, state = new.state, length = length(new.data), digest = new.digest,
            stored = stored + length(new.data) - kept + length(new.text), erased = greatest(erased, erases)
        WHERE key = new.key;
    ELSE
        INSERT INTO vfr.runs VALUES (
            new.key, added, added, new.state, length(new.data), length(new.data) + length(new.text), 0, new.digest
        );
    END IF;
    INSERT INTO vfr.entries VALUES (
        added, new.revision, new.state, new.format, kept > 0, new.key, write, new.digest,
        CASE WHEN new.data <> '' THEN substr(new.data, kept + 1) END
    );
    IF new.text <> '' THEN
        IF substr(new.text, 1, shared) <> substr(new.data, 1, shared) THEN
            shared := 0;
        END IF;
        INSERT INTO vfr.texts VALUES (added, shared, substr(new.text, shared + 1));
    END IF;
    IF erases > coalesce(run.erased, 0) OR new.state = 'gone' THEN
        -- Here current_user is the owner, and not the caller.
        IF NOT has_function_privilege(
            coalesce(nullif(current_setting('role'), 'none'), session_user), 'vfr.finish_erasure(uuid)', 'EXECUTE'
        ) THEN
            RAISE insufficient_privilege USING MESSAGE = 'permission denied to erase';
        END IF;
        PERFORM vfr.finish_erasure(new.key);
    END IF;
    RETURN added;
END $$;

-- Store entries atomically, if each follows its run's latest, and return the number of the last.
-- Idempotent: a repeated call with the same token stores nothing, and returns the same number.
-- enable_seqscan and jit are off, so that a plan cached while the tables were small still uses the indexes.
CREATE FUNCTION vfr.append(write uuid, VARIADIC entries vfr.new_entry[]) RETURNS integer LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    read_only text := vfr.take_turn();
    new vfr.new_entry;
    keys uuid[];
    digests bytea[];
    added integer;
BEGIN
    FOREACH new IN ARRAY entries LOOP
        IF new.follows IS DISTINCT FROM coalesce(
            digests[array_position(keys, new.key)], (SELECT digest FROM vfr.runs WHERE key = new.key)
        ) THEN
            new := entries[cardinality(entries)];
            RETURN (SELECT max(number) FROM vfr.entries WHERE key = new.key AND token = write);
        END IF;
        keys := new.key || keys;
        digests := new.digest || digests;
    END LOOP;
    IF read_only IS NOT NULL THEN
        RAISE SQLSTATE 'VF001' USING MESSAGE = 'the ledger is read-only';
    END IF;
    FOREACH new IN ARRAY entries LOOP
        added := vfr.put(new, write);
    END LOOP;
    RETURN added;
END $$;

-- Append another ledger's entries to a copy that has `size` entries, and return whether it did. Owner only.
CREATE FUNCTION vfr.extend_copy(write uuid, size integer, VARIADIC entries vfr.new_entry[]) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    new vfr.new_entry;
BEGIN
    IF vfr.take_turn() IS NULL OR size <> coalesce((SELECT max(number) FROM vfr.entries), 0) THEN
        RETURN EXISTS (SELECT FROM vfr.entries WHERE number = size + 1 AND token = write);
    END IF;
    FOREACH new IN ARRAY entries LOOP
        PERFORM vfr.put(new, write);
    END LOOP;
    RETURN true;
END $$;

-- Set the read-only mark to `new` if it equals `expected`, and return whether it is now `new`. Owner only.
CREATE FUNCTION vfr.swap_mark(expected text, new text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF vfr.take_turn() IS NOT DISTINCT FROM expected THEN
        UPDATE vfr.ledger SET read_only = new;
    END IF;
    RETURN (SELECT read_only IS NOT DISTINCT FROM new FROM vfr.ledger);
END $$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA vfr FROM PUBLIC;
