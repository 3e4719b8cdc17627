-- 0.1.0 read every guarded table as linkgate_proxy, and wrote through a function for each table.
DO $$
DECLARE
    old record;
BEGIN
    FOR old IN
        SELECT oid::regprocedure AS function FROM pg_proc
        WHERE pronamespace = 'linkgate'::regnamespace AND starts_with(proname, '_per_table_as_owner_')
    LOOP
        EXECUTE format('DROP FUNCTION %s', old.function);
    END LOOP;
    FOR old IN
        SELECT oid::regclass AS relation, relnamespace::regnamespace AS schema
        FROM linkgate.guarded_tables JOIN pg_class ON oid = to_regclass(name)
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM linkgate_proxy', old.relation);
        EXECUTE format('REVOKE ALL ON SCHEMA %s FROM linkgate_proxy', old.schema);
    END LOOP;
END
$$;

-- The submit functions gain an argument. Users' functions, views and rules that are bound to the old
-- ones are made again from their text, so that the install can drop those.
DO $$
DECLARE
    old record;
    bound text[];
    definition text;
BEGIN
    FOR old IN
        SELECT oid, proname, pg_get_function_arguments(oid) AS arguments,
               pg_get_function_result(oid) AS result
        FROM pg_proc WHERE pronamespace = 'linkgate'::regnamespace AND pronargs = 2
          AND proname IN ('submit', 'submit_many', 'submit_staged')
    LOOP
        bound := ARRAY(
            SELECT CASE classid WHEN 'pg_proc'::regclass THEN pg_get_functiondef(objid)
                   ELSE regexp_replace(pg_get_ruledef(objid), '^CREATE', 'CREATE OR REPLACE') END
            FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = old.oid
              AND classid IN ('pg_proc'::regclass, 'pg_rewrite'::regclass));
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', old.oid::regprocedure, '_old_' || old.proname);
        EXECUTE format(
            'CREATE FUNCTION linkgate.%I(%s, trigger_path text DEFAULT current_setting(''search_path''))'
            ' RETURNS %s LANGUAGE sql RETURN NULL::jsonb', old.proname, old.arguments, old.result);
        FOREACH definition IN ARRAY bound LOOP
            EXECUTE definition;
        END LOOP;
    END LOOP;
END
$$;
