-- Entities: the sets of records that published links connect. All of this runs with the caller's
-- rights. Each table's own view is sql/templates/entities.sql.

CREATE OR REPLACE FUNCTION linkgate._lowest_connected(ends bytea) RETURNS integer[]
LANGUAGE plpython3u STABLE STRICT SET search_path = pg_catalog, pg_temp AS $python$
return @entry@.lowest_connected(ends)
$python$;

-- A row for each record of the links in these arrays. A recursive query would take quadratic time
-- on a chain or a star, so this numbers the records in order and has Python join the numbers.
-- `numbered` records sort as numbers. A `qualified` one needs its dataset to be told from others.
-- A plan made for the arguments would copy them.
CREATE OR REPLACE FUNCTION linkgate._entities(
    first_datasets text[], first_records text[], second_datasets text[], second_records text[],
    numbered boolean, qualified boolean
) RETURNS TABLE (entity_id text, record text, dataset text)
LANGUAGE plpgsql STABLE ROWS 100000 SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
    IF EXISTS (SELECT FROM linkgate.shard WHERE modulus > 1) THEN
        RAISE 'a shard holds only some of an entity''s links' USING ERRCODE = '22023',
            HINT = 'Keep a table whose entities you need in one database.';
    END IF;
    RETURN QUERY
    WITH ends AS MATERIALIZED (
        SELECT link, dataset, record, (rank() OVER in_order)::integer AS number,
               rank() OVER in_order = row_number() OVER in_order AS is_first
        FROM (
            SELECT generate_subscripts(first_records, 1),
                   unnest(first_datasets) COLLATE "C", unnest(first_records) COLLATE "C"
            UNION ALL
            SELECT generate_subscripts(second_records, 1),
                   unnest(second_datasets) COLLATE "C", unnest(second_records) COLLATE "C"
        ) AS each (link, dataset, record)
        WINDOW in_order AS (ORDER BY dataset, CASE WHEN numbered THEN record::bigint END, record)
    )
    SELECT first_value(CASE
               WHEN NOT qualified THEN record
               WHEN dataset ~ '[:"]' THEN concat(to_json(dataset), ':', record)
               ELSE concat(dataset, ':', record)
           END) OVER (PARTITION BY lowest ORDER BY number) COLLATE "default",
           record COLLATE "default", dataset COLLATE "default"
    FROM (
        SELECT *, (
            SELECT linkgate._lowest_connected(string_agg(int4send(link) || int4send(number), ''))
            FROM ends
        )[number] AS lowest
        FROM ends WHERE is_first
    ) AS member;
END
$$;

CREATE OR REPLACE FUNCTION linkgate.entity("table" regclass, record text, dataset text DEFAULT NULL)
RETURNS TABLE (entity_id text, record text, dataset text)
LANGUAGE sql ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off
BEGIN ATOMIC
    SELECT member ->> 0, member ->> 1, member ->> 2
    FROM jsonb_array_elements(linkgate._answer(linkgate._call_as_client(
        'entity', ARRAY["table"::oid::text, record, dataset]))) AS member;
END;
COMMENT ON FUNCTION linkgate.entity IS
    'The rows of <table>_entities for the entity that holds this record, found by following its '
    'links. Needs SELECT on <table>_published. Give the dataset if several have a record of that id.';

CREATE OR REPLACE FUNCTION linkgate._entity_conflicts(name text)
RETURNS TABLE (entity_id text, records jsonb, weakest_link jsonb, score integer)
LANGUAGE sql SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT conflict ->> 0, conflict -> 1, (conflict ->> 2)::jsonb, (conflict ->> 3)::integer
    FROM jsonb_array_elements(linkgate._answer(linkgate._call_as_client(
        'entity_conflicts', ARRAY[name]))) AS conflict;
END;

CREATE OR REPLACE VIEW linkgate.entity_conflicts AS
SELECT guarded.current_name AS link_table, conflict.*
FROM linkgate._guarded_relations AS guarded, linkgate._entity_conflicts(guarded.name) AS conflict
WHERE NOT guarded.detached AND has_table_privilege(guarded.published, 'SELECT');
COMMENT ON VIEW linkgate.entity_conflicts IS
    'Each entity that holds several records of one dataset against its table''s cardinality: those '
    'records by dataset, and the key and score of the weakest link on the chain between them.';
