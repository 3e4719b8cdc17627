CREATE OR REPLACE FUNCTION linkgate.detach("table" regclass, note text) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('deploy.guarding.detach', "table"::oid::text, note);
COMMENT ON FUNCTION linkgate.detach IS
    'Allow any DDL on a guarded table, and refuse every write to it until it is attached.';

CREATE OR REPLACE FUNCTION linkgate.attach("table" regclass, note text) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('deploy.policy.attach', "table"::oid::text, note);
COMMENT ON FUNCTION linkgate.attach IS 'Check a detached table, and put it back under the gate.';

CREATE OR REPLACE FUNCTION linkgate.rename("table" text, new_name text, note text) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('deploy.renaming.rename', "table", new_name, note);
COMMENT ON FUNCTION linkgate.rename IS
    'Rename a guarded table, given as schema.table, with its views, its entry in the policy and all '
    'its history. A new name with a schema moves it there.';

CREATE OR REPLACE FUNCTION linkgate._refuse_detached(name text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE '% is detached from the gate for a migration', name USING ERRCODE = 'LG012',
        HINT = 'Try again when an admin has run `linkgate attach`.';
END
$$;

CREATE OR REPLACE FUNCTION linkgate._detached() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM linkgate._refuse_detached(coalesce(pg_partition_root(TG_RELID), TG_RELID::regclass)::text);
END
$$;

-- True in a logical replication worker whose rows were judged on the publisher. No session can
-- pass for one, and a subscription that any lesser role made does not count.
CREATE OR REPLACE FUNCTION linkgate._is_replicating() RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_stat_get_subscription(NULL) AS worker
        JOIN pg_subscription ON oid = worker.subid
        WHERE worker.pid = pg_backend_pid() AND pg_has_role(subowner, 'linkgate_owner', 'USAGE')
          AND (NOT EXISTS (SELECT FROM linkgate.guarded_tables) OR EXISTS (
              SELECT FROM pg_subscription_rel WHERE srrelid = 'linkgate.lineage'::regclass)));
END
$$;

CREATE OR REPLACE FUNCTION linkgate._table_drift() RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
RETURN linkgate._run('deploy.ddl_guard.drift');

CREATE OR REPLACE FUNCTION linkgate._audit_problem() RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('deploy.policy.audit_problem');

-- pg_trigger.tgargs of a trigger whose one argument is `name`.
CREATE OR REPLACE FUNCTION linkgate._trigger_argument(name text) RETURNS bytea
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
RETURN convert_to(name, getdatabaseencoding()) || decode('00', 'hex');

-- Default privileges may have given a new function to anyone.
CREATE OR REPLACE FUNCTION linkgate._revoke_all(routine regprocedure) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s CASCADE', routine, array_to_string(ARRAY(
        SELECT grantee::regrole::text FROM pg_proc, aclexplode(proacl)
        WHERE oid = routine AND grantee NOT IN (0, proowner)
        UNION SELECT 'PUBLIC'), ', '));
END
$$;
