BEGIN;
SELECT plan(9);

CREATE TEMP VIEW routines AS
SELECT oid, proname::text AS name, proowner, proconfig, prosqlbody, prosecdef, prorettype
FROM pg_proc WHERE pronamespace = 'linkgate'::regnamespace;
CREATE TEMP VIEW relations AS
SELECT oid, relname::text AS name, relkind, relowner
FROM pg_class WHERE relnamespace = 'linkgate'::regnamespace;

SELECT is_empty(
    $$SELECT name FROM routines
      WHERE NOT coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false)$$,
    'search_path is pinned in every function');
SELECT is_empty(
    $$SELECT name FROM routines
      WHERE name IN ('submit', 'submit_many', 'submit_staged') AND (prosqlbody IS NULL OR prosecdef)$$,
    'the submit functions are bound at creation, and run with the caller''s rights');

SELECT set_eq(
    $$SELECT name, CASE WHEN rolsuper THEN 'a superuser' ELSE rolname::text END
      FROM routines JOIN pg_roles ON pg_roles.oid = proowner
      WHERE rolname <> 'linkgate_owner'$$,
    $$VALUES ('_as_superuser', 'a superuser')$$,
    'linkgate_owner owns every function but one');
SELECT is_empty(
    $$SELECT name FROM relations WHERE relowner <> 'linkgate_owner'::regrole$$,
    'linkgate_owner owns every relation');
SELECT schema_owner_is('linkgate', 'linkgate_owner');
SELECT is_empty(
    $$SELECT rolname FROM pg_roles WHERE starts_with(rolname, 'linkgate_')
        AND (rolsuper OR rolcanlogin OR rolcreaterole OR rolbypassrls <> (rolname = 'linkgate_proxy'))$$,
    'no role of linkgate''s can log in, and only the proxy passes row-level security');

SELECT is_empty(
    $$SELECT name FROM relations WHERE relkind = 'r'
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = oid AND indisprimary)$$,
    'every table has a primary key');
SELECT is_empty(
    $$SELECT name FROM routines WHERE name !~ '^_' AND obj_description(oid, 'pg_proc') IS NULL
      UNION ALL
      SELECT name FROM relations
      WHERE relkind = 'v' AND name !~ '^_' AND obj_description(oid, 'pg_class') IS NULL$$,
    'every public function and view has a comment');
SELECT is_empty(
    $$SELECT tgname FROM pg_trigger WHERE NOT tgisinternal AND tgenabled <> 'A'
      UNION ALL SELECT evtname FROM pg_event_trigger WHERE evtenabled <> 'A'$$,
    'every trigger fires in replica mode too');

SELECT finish();
ROLLBACK;
