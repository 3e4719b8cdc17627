-- No event is ever rewritten, so a table keeps its first name in the lineage, in the tables that
-- index it and in its triggers. Views, functions and the policy use the name that it has now.

-- Writers call this, not the view: one who held the view would deadlock with an upgrade.
-- Statistics from a young lineage would have it read whole, as most events were then about tables.
CREATE OR REPLACE FUNCTION linkgate._table_names() RETURNS TABLE (name text, lineage_name text)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    SELECT CASE id WHEN max(id) OVER (PARTITION BY given) THEN given
               ELSE given || '#' || id END,  -- it left the gate, and a rename took its name
           link_table
    FROM (
        SELECT DISTINCT ON (link_table) link_table, coalesce(body ->> 'name', link_table), id
        FROM linkgate.lineage
        WHERE kind = 'guard'
          AND CASE kind WHEN 'guard' THEN body ->> 'action' END IN ('guard', 'rename')
        ORDER BY link_table, id DESC
    ) AS latest (link_table, given, id);
END
$$;

CREATE OR REPLACE VIEW linkgate.table_names AS SELECT * FROM linkgate._table_names();
COMMENT ON VIEW linkgate.table_names IS
    'Each table that is or was guarded: its name now, and the link_table of its rows in lineage '
    'and confidence_audit. They differ only after a rename.';

-- One value, so that a view reads it once: (TABLE linkgate._renamed) ->> link_table.
CREATE OR REPLACE VIEW linkgate._renamed AS
SELECT jsonb_object_agg(lineage_name, name) AS names
FROM linkgate.table_names WHERE name <> lineage_name;

-- For a table that was never guarded, the one that it will get.
CREATE OR REPLACE FUNCTION linkgate._lineage_name(name text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT coalesce(min(lineage_name) FILTER (WHERE known.name = $1), CASE
            WHEN bool_or(lineage_name = $1)
            THEN $1 || '#' || 2 + count(*) FILTER (WHERE starts_with(lineage_name, $1 || '#'))
            ELSE $1 END)
        FROM linkgate._table_names() AS known);
END
$$;
