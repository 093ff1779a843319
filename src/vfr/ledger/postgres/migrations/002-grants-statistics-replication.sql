-- Lock the tables in the order that writers do.
LOCK TABLE vfr.ledger, vfr.entries, vfr.texts;

-- A published table needs a replica identity before a row can be updated.
ALTER TABLE vfr.ledger REPLICA IDENTITY FULL;

-- ANALYZE copies sample values into pg_statistic, where an erasure cannot delete them. Setting a column's type
-- deletes its statistics, needs no superuser and rewrites nothing. It also resets the compression method.
ALTER TABLE vfr.entries ALTER section TYPE bytea, ALTER section SET STATISTICS 0;
ALTER TABLE vfr.texts ALTER text TYPE bytea, ALTER text SET STATISTICS 0;
DO $$
BEGIN
    ALTER TABLE vfr.entries ALTER section SET COMPRESSION lz4;
    ALTER TABLE vfr.texts ALTER text SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$;

-- Raise unless the session's role has EXECUTE on `function_id` other than through PUBLIC.
-- A restore with --no-privileges omits every REVOKE, and so gives PUBLIC all functions.
CREATE FUNCTION vfr.require_grant(function_id regproc) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner))) AS acl
        WHERE pg_proc.oid = function_id AND pg_has_role(
            coalesce(nullif(current_setting('role'), 'none'), session_user), nullif(acl.grantee, 0), 'USAGE'
        )
    ) THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for function %s', function_id);
    END IF;
END $$;

-- Authorize the write, take the writers' lock, and return the read-only mark, if any.
CREATE OR REPLACE FUNCTION vfr.take_turn() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF has_function_privilege('public', 'vfr.append'::regproc, 'EXECUTE') THEN
        PERFORM vfr.require_grant('vfr.append');
    END IF;
    -- For processes that connected before this migration, and do not set it themselves.
    IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    LOCK TABLE vfr.ledger IN EXCLUSIVE MODE;
    RETURN (SELECT read_only FROM vfr.ledger);
END $$;

-- Delete the data that a run's entries record as erased. A grant on this function authorizes erasure.
CREATE OR REPLACE FUNCTION vfr.finish_erasure(run uuid) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    numbers integer[];
BEGIN
    PERFORM vfr.require_grant('vfr.finish_erasure');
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

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA vfr FROM PUBLIC;
