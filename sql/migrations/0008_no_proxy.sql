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
