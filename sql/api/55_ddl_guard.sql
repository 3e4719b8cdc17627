-- The event triggers' functions. They find the guarded tables that a command concerns, and only
-- for those call Python, which compares each with what the gate needs.

CREATE OR REPLACE VIEW linkgate._guarded_relations AS
SELECT name, detached, parts, schema.oid AS namespace,
       (SELECT oid FROM pg_class WHERE relname = parts[2]::name AND relnamespace = schema.oid)
           AS relation,
       (SELECT oid FROM pg_class
        WHERE relname = (parts[2] || '_published')::name AND relnamespace = schema.oid) AS published,
       (SELECT oid FROM pg_class
        WHERE relname = (parts[2] || '_entities')::name AND relnamespace = schema.oid
          AND NOT entities_name_taken) AS entities,
       current_name
FROM linkgate.guarded_tables
CROSS JOIN coalesce((TABLE linkgate._renamed) ->> name, name) AS current_name
CROSS JOIN parse_ident(current_name) AS parts
LEFT JOIN pg_namespace AS schema ON nspname = parts[1]::name;

CREATE OR REPLACE FUNCTION linkgate._refuse_ddl(object text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regproc('linkgate._call') IS NOT NULL THEN  -- the command may have dropped it
        IF linkgate._run('deploy.ddl_guard.is_own')::boolean THEN
            RETURN;
        END IF;
    END IF;
    RAISE 'this would change %, which is part of linkgate', object USING ERRCODE = 'LG009',
        HINT = 'Use `linkgate install` or `linkgate uninstall`, and give rights by granting '
            'linkgate''s roles. A superuser who means it first disables the three event triggers '
            'named linkgate_guard_*.';
END
$$;

-- GRANT does not tell event triggers its objects, so this looks for catalogue rows that this
-- transaction wrote. pg_locks is slow to read, and is read once.
CREATE OR REPLACE FUNCTION linkgate._regranted() RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text[];
    object record;
    own xid[] := ARRAY(
        SELECT transactionid FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'transactionid');
BEGIN
    FOR object IN
        WITH watched (name, class, id) AS (
            SELECT NULL, 'pg_namespace'::regclass::oid, 'linkgate'::regnamespace::oid
            UNION ALL
            SELECT NULL, classid, objid FROM pg_depend
            WHERE refclassid = 'pg_namespace'::regclass AND refobjid = 'linkgate'::regnamespace
            UNION ALL
            SELECT name, class::oid, id FROM linkgate._guarded_relations, LATERAL (VALUES
                ('pg_namespace'::regclass, namespace), ('pg_class', relation), ('pg_class', published),
                ('pg_class', entities)
            ) AS part (class, id)
        )
        SELECT name, pg_describe_object(class, id, 0) AS description FROM watched, LATERAL (
            SELECT xmin FROM pg_namespace WHERE class = 'pg_namespace'::regclass AND oid = id
            UNION ALL SELECT xmin FROM pg_proc WHERE class = 'pg_proc'::regclass AND oid = id
            UNION ALL SELECT xmin FROM pg_class WHERE class = 'pg_class'::regclass AND oid = id
            UNION ALL SELECT xmin FROM pg_attribute WHERE class = 'pg_class'::regclass AND attrelid = id
        ) AS entry (writer)
        WHERE writer = ANY (own)
    LOOP
        IF object.name IS NOT NULL THEN
            names := names || object.name;
        ELSIF strpos(object.description, '_per_table_') > 0 THEN
            names := ARRAY(SELECT name FROM linkgate.guarded_tables);
        ELSE
            PERFORM linkgate._refuse_ddl(object.description);
        END IF;
    END LOOP;
    RETURN names;
END
$$;

-- The relations with a column of one of these types, however deep within its own type.
CREATE OR REPLACE FUNCTION linkgate._users_of(types oid[]) RETURNS oid[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE used (type, relation) AS (
        SELECT unnest(types), NULL::oid
        UNION
        SELECT coalesce(reltype, objid), pg_class.oid
        FROM used JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = type
        LEFT JOIN pg_class ON classid = 'pg_class'::regclass AND pg_class.oid = objid
        WHERE classid IN ('pg_type'::regclass, 'pg_class'::regclass)
    )
    SELECT ARRAY(SELECT relation FROM used WHERE relation IS NOT NULL)
$$;

CREATE OR REPLACE FUNCTION linkgate._altered() RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command record;
    relations oid[];
    names text[];
    ours text;
BEGIN
    FOR command IN
        SELECT classid::regclass::text AS class, objid, schema_name, object_identity, command_tag
        FROM pg_event_trigger_ddl_commands()
    LOOP
        IF command.class = 'pg_proc' AND command.object_identity ~ '[.]_per_table_\w+\(\)$' THEN
            names := ARRAY(SELECT name FROM linkgate.guarded_tables);
        ELSIF command.schema_name = 'linkgate' THEN
            ours := command.object_identity;
        ELSIF command.class = 'pg_proc' THEN  -- it may have been moved out of the schema
            ours := coalesce(ours, (
                SELECT command.object_identity FROM pg_proc WHERE oid = command.objid
                   AND (pg_get_userbyid(proowner) = 'linkgate_owner'
                        OR proname = '_as_superuser')));
        ELSIF command.class = 'pg_class' THEN
            relations := relations || command.objid;
            IF command.command_tag LIKE 'ALTER%' THEN
                relations := relations
                    || ARRAY(SELECT indrelid FROM pg_index WHERE indexrelid = command.objid)
                    || linkgate._users_of(ARRAY(SELECT reltype FROM pg_class WHERE oid = command.objid));
            END IF;
        ELSIF command.class IN ('pg_trigger', 'pg_policy', 'pg_rewrite', 'pg_constraint') THEN
            relations := relations || ARRAY(
                SELECT tgrelid FROM pg_trigger WHERE command.class = 'pg_trigger' AND oid = command.objid
                UNION ALL
                SELECT polrelid FROM pg_policy WHERE command.class = 'pg_policy' AND oid = command.objid
                UNION ALL
                SELECT ev_class FROM pg_rewrite WHERE command.class = 'pg_rewrite' AND oid = command.objid
                UNION ALL
                SELECT conrelid FROM pg_constraint
                WHERE command.class = 'pg_constraint' AND oid = command.objid);
        ELSIF command.class = 'pg_type' THEN
            relations := relations || linkgate._users_of(ARRAY[command.objid]);
        ELSIF command.command_tag = 'ALTER SCHEMA' THEN
            ours := CASE command.object_identity WHEN 'linkgate' THEN 'schema linkgate' END;
            relations := relations
                || ARRAY(SELECT oid FROM pg_class WHERE relnamespace = command.objid AND relhastriggers)
                || linkgate._users_of(ARRAY(SELECT oid FROM pg_type WHERE typnamespace = command.objid));
        END IF;
    END LOOP;

    IF relations IS NOT NULL THEN
        relations := relations || ARRAY(
            SELECT pg_partition_root(unnest(relations))::oid
            UNION ALL SELECT inhparent FROM pg_inherits WHERE inhrelid = ANY (relations)
            UNION ALL SELECT inhrelid FROM pg_inherits WHERE inhparent = ANY (relations));
        -- The gate's own relations are known by their owner, whatever they are now called.
        FOR command IN
            SELECT oid, ARRAY(
                SELECT refobjid FROM pg_rewrite JOIN pg_depend
                  ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
                WHERE ev_class = pg_class.oid AND refclassid = 'pg_class'::regclass) AS sources,
                relname
            FROM pg_class WHERE oid = ANY (relations) AND relpersistence <> 't'
              AND pg_get_userbyid(relowner) IN ('linkgate_owner', 'linkgate_publisher')
        LOOP
            IF EXISTS (
                SELECT FROM linkgate._guarded_relations
                WHERE command.oid IN (published, entities) OR relation = ANY (command.sources)
            ) THEN
                relations := relations || command.sources;
            ELSIF command.relname !~ '_(published|entities)$' THEN
                ours := command.oid::regclass::text;
            END IF;
        END LOOP;
        names := names || ARRAY(
            SELECT name FROM linkgate._guarded_relations
            WHERE ARRAY[relation, published, entities] && relations OR EXISTS (
                SELECT FROM pg_trigger WHERE tgrelid = ANY (relations)
                  AND tgname IN ('~linkgate_begin', '~linkgate_detached_truncate')
                  AND tgargs = linkgate._trigger_argument(name)));
    END IF;
    IF ours IS NOT NULL THEN
        PERFORM linkgate._refuse_ddl(ours);
    END IF;
    RETURN names;
END
$$;

CREATE OR REPLACE FUNCTION linkgate._dropped(OUT names text[], OUT lost text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    object record;
BEGIN
    FOR object IN
        SELECT object_type AS type, address_names AS address, object_identity AS identity,
               original OR normal AS named
        FROM pg_event_trigger_dropped_objects() WHERE NOT is_temporary
    LOOP
        IF object.address[1] = 'linkgate' THEN
            IF object.type <> 'function' OR NOT starts_with(object.address[2], '_per_table_') THEN
                PERFORM linkgate._refuse_ddl(object.identity);
            END IF;
            names := ARRAY(SELECT name FROM linkgate.guarded_tables);
        ELSIF object.type = 'trigger' AND object.address[3] = '~linkgate_begin' THEN
            lost := format('%I.%I', object.address[1], object.address[2]);
        ELSIF object.type = 'index' AND object.named
            OR object.type = 'trigger' AND starts_with(object.address[3], '~linkgate_')
        THEN
            -- Neither says which guarded table it served, but dropping it locked a part of that.
            names := names || ARRAY(
                SELECT name FROM linkgate._guarded_relations AS guarded
                WHERE CASE WHEN object.type = 'trigger' OR parts[1] = object.address[1] THEN EXISTS (
                    SELECT FROM pg_locks AS held
                    WHERE pid = pg_backend_pid() AND mode = 'AccessExclusiveLock'
                      AND guarded.relation IN (held.relation, pg_partition_root(held.relation))) END);
        ELSIF object.type IN ('table', 'table column', 'table constraint', 'view', 'policy') THEN
            names := names || ARRAY(
                SELECT name FROM linkgate._guarded_relations
                WHERE object.address[1] = parts[1]
                  AND object.address[2] IN (parts[2], parts[2] || '_published', parts[2] || '_entities'));
        ELSIF object.type = 'composite type column' THEN
            names := names || ARRAY(SELECT name FROM linkgate.guarded_tables WHERE type_facts <> '{}');
        END IF;
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION linkgate._after_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET quote_all_identifiers = off SET standard_conforming_strings = on
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    names text[];
    lost text;
    stack text;
    statement text;
BEGIN
    IF TG_TAG IN ('COMMENT', 'SECURITY LABEL', 'REINDEX', 'REFRESH MATERIALIZED VIEW') THEN
        RETURN;
    ELSIF to_regnamespace('linkgate') IS NULL OR to_regprocedure('linkgate._after_ddl()') IS NULL
        OR to_regprocedure('linkgate._refuse_ddl(text)') IS NULL
    THEN
        RAISE 'this would take linkgate apart' USING ERRCODE = 'LG009',
            HINT = 'Use `linkgate uninstall`.';
    END IF;
    IF current_setting('transaction_isolation') NOT LIKE 'read%' THEN
        -- Inserts nothing, but fails with 40001 if a table was guarded after this snapshot.
        INSERT INTO linkgate.locks SELECT * FROM linkgate.locks WHERE name = 'guarded tables'
        ON CONFLICT DO NOTHING;
    END IF;

    IF TG_EVENT = 'sql_drop' THEN
        SELECT * INTO names, lost FROM linkgate._dropped();
    ELSIF TG_TAG IN ('GRANT', 'REVOKE', 'DROP OWNED') THEN
        names := linkgate._regranted();
    ELSE
        names := linkgate._altered();
    END IF;

    GET DIAGNOSTICS stack = PG_CONTEXT;
    IF TG_TAG = 'ALTER TABLE' AND strpos(stack, E'\n') = 0 THEN
        statement := linkgate._statement_to_read();
    END IF;
    IF cardinality(names) > 0 OR statement IS NOT NULL
        OR lost IS NOT NULL AND EXISTS (SELECT FROM linkgate.guarded_tables)
    THEN
        PERFORM linkgate._run('deploy.ddl_guard.after', VARIADIC
            ARRAY[TG_TAG, statement, lost] || ARRAY(SELECT DISTINCT unnest(names) ORDER BY 1));
    END IF;
END
$$;

-- The client's statement, if it may widen a guarded key or change a guarded table CONCURRENTLY.
CREATE OR REPLACE FUNCTION linkgate._statement_to_read() RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    words text := translate(lower(current_query() COLLATE "C"), '"', '');
BEGIN
    IF words !~ 'concurrently|\malter\s+table\s[^;]*\stype\s+(big)?int' THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT current_query() FROM linkgate._guarded_relations, LATERAL (
            SELECT relation
            UNION SELECT relid FROM pg_partition_tree(relation) WHERE NOT isleaf
            UNION SELECT indexrelid FROM pg_index WHERE indrelid = relation
        ) AS part (id) JOIN pg_class ON oid = id
        WHERE NOT detached
          AND (words ~ 'u&' OR strpos(words, translate(lower(relname), '"', '')) > 0)
        LIMIT 1);
END
$$;

-- PostgreSQL tells this trigger nothing but the command's tag, so it reads the statement.
CREATE OR REPLACE FUNCTION linkgate._before_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET quote_all_identifiers = off SET standard_conforming_strings = on AS $$
DECLARE
    stack text;
    statement text;
BEGIN
    GET DIAGNOSTICS stack = PG_CONTEXT;
    IF TG_TAG IN ('DROP SCHEMA', 'DROP OWNED') THEN
        -- These would take the event triggers along, unheard.
        IF current_query() ~* 'drop\s+(schema|owned)\s([^;]*[\s,])?"?linkgate(_owner)?"?([\s,;]|$)' THEN
            PERFORM linkgate._refuse_ddl('schema linkgate');
        END IF;
    ELSIF strpos(stack, E'\n') = 0 THEN
        statement := linkgate._statement_to_read();
        IF statement IS NOT NULL THEN
            PERFORM linkgate._run('deploy.ddl_guard.before', statement);
        END IF;
    END IF;
END
$$;
