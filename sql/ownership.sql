-- Gives every object its owner and takes every right away. grants.sql then hands rights out.
DO $$
DECLARE
    object record;
    holder oid;
BEGIN
    FOR object IN
        SELECT 'SCHEMA' AS kind, 'linkgate' AS name, nspowner AS owner, nspacl AS acl,
               'linkgate_owner' AS wanted
        FROM pg_namespace WHERE nspname = 'linkgate'
        UNION ALL
        SELECT 'TABLE', oid::regclass::text, relowner,
               relacl || ARRAY(SELECT unnest(attacl) FROM pg_attribute WHERE attrelid = pg_class.oid),
               'linkgate_owner'
        FROM pg_class
        WHERE relnamespace = 'linkgate'::regnamespace AND relkind IN ('r', 'p', 'v', 'S')
        UNION ALL
        SELECT 'ROUTINE', oid::regprocedure::text, proowner,
               coalesce(proacl, acldefault('f', proowner)),
               CASE
                   WHEN proname <> '_as_superuser' THEN 'linkgate_owner'
                   WHEN (SELECT rolsuper FROM pg_roles WHERE pg_roles.oid = proowner)
                       THEN proowner::regrole::text
                   ELSE quote_ident(current_user)
               END
        FROM pg_proc
        WHERE pronamespace = 'linkgate'::regnamespace
          AND NOT starts_with(proname, '_per_table_')  -- a deploy makes and checks those
    LOOP
        FOR holder IN
            SELECT DISTINCT grantee FROM unnest(object.acl) AS item, aclexplode(ARRAY[item])
            WHERE grantee <> object.owner
        LOOP
            EXECUTE format(
                'REVOKE ALL ON %s %s FROM %s CASCADE', object.kind, object.name,
                CASE holder WHEN 0 THEN 'PUBLIC' ELSE holder::regrole::text END);
        END LOOP;
        IF object.owner <> object.wanted::regrole THEN
            EXECUTE format('ALTER %s %s OWNER TO %s', object.kind, object.name, object.wanted);
        END IF;
        EXECUTE format('GRANT ALL ON %s %s TO %s', object.kind, object.name, object.wanted);
    END LOOP;
END
$$;
