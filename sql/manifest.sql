-- Reads every object of linkgate's from the catalogue: its name as DROP takes it, and its aspects.
-- `signature` is what CREATE OR REPLACE cannot change, and `structure` what no script puts back.
WITH relations AS (
    SELECT * FROM pg_class
    WHERE relnamespace = to_regnamespace('linkgate') AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
      AND NOT starts_with(relname, '_route_')  -- each goes with a guarded table on a shard
), owned (name, owner, acl, aspects) AS (
    SELECT 'SCHEMA linkgate', nspowner, coalesce(nspacl, acldefault('n', nspowner)), '{}'::jsonb
    FROM pg_namespace WHERE nspname = 'linkgate'
    UNION ALL
    SELECT 'ROUTINE ' || oid::regprocedure, proowner, coalesce(proacl, acldefault('f', proowner)),
           jsonb_build_object(
               'signature', concat_ws(
                   ' ', prokind, pg_get_function_arguments(oid), pg_get_function_result(oid)),
               'body', encode(sha256(convert_to(prosrc, 'UTF8')), 'hex'),
               'query', encode(sha256(convert_to(pg_get_function_sqlbody(oid), 'UTF8')), 'hex'),
               'settings', jsonb_build_array(
                   (SELECT lanname FROM pg_language WHERE oid = prolang), prosecdef, proisstrict,
                   proleakproof, provolatile, proparallel, proconfig))
    FROM pg_proc
    WHERE pronamespace = to_regnamespace('linkgate') AND NOT starts_with(proname, '_per_table_')
    UNION ALL
    SELECT CASE relkind WHEN 'v' THEN 'VIEW ' WHEN 'S' THEN 'SEQUENCE ' ELSE 'TABLE ' END
               || oid::regclass,
           relowner,
           coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner)),
           jsonb_build_object('column grants', ARRAY(
               SELECT concat_ws(' ', attname, grantee::regrole, privilege_type) COLLATE "C"
               FROM pg_attribute, aclexplode(attacl) WHERE attrelid = relations.oid ORDER BY 1)
           ) || CASE relkind
               WHEN 'v' THEN jsonb_build_object(
                   'signature', columns, 'settings', reloptions,
                   'query', encode(sha256(convert_to(pg_get_viewdef(oid), 'UTF8')), 'hex'))
               ELSE jsonb_build_object(
                   'row security', relrowsecurity OR relforcerowsecurity,
                   'structure', jsonb_build_array(
                       relkind, relpersistence, columns,
                       ARRAY(SELECT pg_get_indexdef(indexrelid) COLLATE "C" FROM pg_index
                             WHERE indrelid = oid ORDER BY 1),
                       (SELECT count(*) FROM pg_inherits WHERE oid IN (inhrelid, inhparent))))
           END
    FROM relations, LATERAL (
        SELECT array_agg(attname || ' ' || format_type(atttypid, atttypmod) ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = oid AND attnum > 0 AND NOT attisdropped
    ) AS described (columns)
)
SELECT name, aspects || jsonb_build_object(
    'owner', (SELECT CASE WHEN rolsuper AND NOT starts_with(rolname, 'linkgate_')
                          THEN 'a superuser' ELSE rolname END FROM pg_roles WHERE oid = owner),
    'grants', ARRAY(
        SELECT concat_ws(' ', CASE grantee WHEN owner THEN 'owner' ELSE grantee::regrole::text END,
                         privilege_type, nullif(is_grantable, false)) COLLATE "C"
        FROM aclexplode(acl) WHERE privilege_type <> 'MAINTAIN' ORDER BY 1))
FROM owned
UNION ALL
SELECT format('TRIGGER %I ON %s', tgname, tgrelid::regclass),
       jsonb_build_object('definition', pg_get_triggerdef(oid), 'enabled state', tgenabled)
FROM pg_trigger WHERE tgrelid IN (SELECT oid FROM relations) AND NOT tgisinternal
UNION ALL
SELECT format('RULE %I ON %s', rulename, ev_class::regclass), '{}'
FROM pg_rewrite WHERE ev_class IN (SELECT oid FROM relations) AND rulename <> '_RETURN'
UNION ALL
SELECT format('POLICY %I ON %s', polname, polrelid::regclass), '{}'
FROM pg_policy WHERE polrelid IN (SELECT oid FROM relations)
UNION ALL
SELECT format('EVENT TRIGGER %I', evtname),
       jsonb_build_object(
           'definition', jsonb_build_array(evtevent, evtfoid::regproc, evttags),
           'enabled state', evtenabled)
FROM pg_event_trigger JOIN pg_proc ON pg_proc.oid = evtfoid
WHERE starts_with(evtname, 'linkgate_guard_') OR pronamespace = to_regnamespace('linkgate')
UNION ALL
SELECT 'ROLE ' || rolname,
       jsonb_build_object(
           'attributes', jsonb_build_array(
               rolsuper, rolcanlogin, rolcreaterole, rolcreatedb, rolreplication, rolbypassrls),
           'memberships', (SELECT count(*) FROM pg_auth_members WHERE member = pg_roles.oid))
FROM pg_roles WHERE rolname = ANY ('{@internal roles@}')
