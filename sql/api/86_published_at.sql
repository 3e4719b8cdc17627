-- Which links were published at a point of the lineage. `verify` has its own replay of this, in
-- audit/checks/published.py. The tables here are named as the lineage names them.

-- Ids commit out of order, so what a seal leaves out is every id above one, and a few below it.
CREATE OR REPLACE FUNCTION linkgate._beyond_seal(seal bigint, OUT last_id bigint, OUT late bigint[])
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT last_id, ARRAY(
        SELECT generate_series(lower(run), least(upper(run) - 1, last_id))
        FROM linkgate.seals, unnest(event_ids) AS run
        WHERE number > seal AND lower(event_ids) <= last_id
        UNION ALL
        SELECT id FROM linkgate.unsealed, unnest(ids) AS id WHERE first_id <= last_id)
    FROM (SELECT max(upper(event_ids)) - 1 FROM linkgate.seals WHERE number <= seal) AS tree (last_id)
$$;

-- The event that wrote each published row, going by the events written `until` a time, or by those
-- under a `seal`. With `moved_since`, a seal, links that no later event touches may be left out.
CREATE OR REPLACE FUNCTION linkgate._published(
    "table" text, until timestamptz DEFAULT 'infinity', seal bigint DEFAULT NULL,
    tier text DEFAULT NULL, moved_since bigint DEFAULT NULL
) RETURNS SETOF bigint LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_custom_plan SET enable_hashagg = off AS $$
DECLARE
    cut constant record := linkgate._beyond_seal(seal);
    last_id constant bigint := coalesce(cut.last_id, 9223372036854775807);
    earlier constant record := linkgate._beyond_seal(moved_since);
    guard record;
    policy record;
    is_whole boolean;
    hides_failures constant boolean :=
        (SELECT until >= coalesce(known_false_since, '-infinity') FROM linkgate.settings);
BEGIN
    SELECT id, body ->> 'action' AS action INTO guard
    FROM (SELECT * FROM linkgate.lineage WHERE kind = 'guard' OFFSET 0) AS event
    WHERE link_table = "table" AND body ->> 'action' IN ('guard', 'unguard')
      AND at <= until AND id <= last_id AND id NOT IN (SELECT unnest(cut.late))
    ORDER BY id DESC LIMIT 1;
    IF guard.action IS DISTINCT FROM 'guard' THEN
        RETURN;
    END IF;
    SELECT max(id) AS id INTO policy FROM linkgate.lineage
    WHERE kind = 'policy' AND at <= until AND id <= last_id AND id NOT IN (SELECT unnest(cut.late));
    -- A new time under guard, or a new meaning for an outcome's word, moves links with no event.
    is_whole := moved_since IS NULL OR EXISTS (
        SELECT FROM (
            SELECT id, link_table, body ->> 'action' AS action,
                   (body #> '{document,outcomes}')::jsonb AS words,
                   lag((body #> '{document,outcomes}')::jsonb) OVER (PARTITION BY kind ORDER BY id)
            FROM linkgate.lineage WHERE kind IN ('guard', 'policy')
        ) AS event
        WHERE (link_table = "table" AND action IN ('guard', 'unguard') OR words <> lag)
          AND (id > earlier.last_id OR id = ANY (earlier.late)));

    RETURN QUERY
    WITH event AS (
        SELECT id, link_key, CASE kind WHEN 'erased' THEN body ->> 'was' ELSE kind END AS kind
        FROM (
            SELECT * FROM linkgate.lineage WHERE is_whole
            UNION ALL
            SELECT own.*
            FROM (
                SELECT DISTINCT link_key::text COLLATE "C" FROM linkgate.lineage
                WHERE link_table = "table" AND (id > earlier.last_id OR id = ANY (earlier.late))
                  AND kind NOT IN ('block', 'stage', 'hold')
            ) AS touched (key), LATERAL (
                SELECT * FROM linkgate.lineage WHERE link_key = touched.key::jsonb OFFSET 0
            ) AS own
            WHERE NOT is_whole
        ) AS candidate
        WHERE link_table = "table" AND kind NOT IN ('block', 'stage', 'hold')
          AND at <= until AND id <= last_id AND id NOT IN (SELECT unnest(cut.late))
    ), link AS (
        SELECT array_agg(id) FILTER (WHERE kind IN ('application', 'legacy')) AS versions,
               max(id) FILTER (WHERE kind = 'application') AS last_application,
               greatest(max(id) FILTER (WHERE kind = 'removal'), guard.id) AS life_began,
               array_agg(id) FILTER (WHERE kind NOT IN ('application', 'legacy')) AS others,
               hides_failures AND bool_or(kind IN ('outcome', 'finding', 'queue')) AS may_be_false
        FROM event GROUP BY link_key::text COLLATE "C"
    ), stored AS (
        -- A table's own trigger can update a row before the outer statement logs it.
        SELECT CASE WHEN cardinality(versions) = 1 THEN last_application ELSE (
            SELECT CASE coalesce(body ->> 'was', kind) WHEN 'application' THEN id END
            FROM unnest(versions) AS version,
                 LATERAL (SELECT * FROM linkgate.lineage WHERE id = version OFFSET 0) AS written
            WHERE version > life_began
            ORDER BY (body ->> 'version')::bigint DESC NULLS LAST, id DESC LIMIT 1
        ) END AS event_id, CASE WHEN may_be_false THEN others END AS story
        FROM link WHERE last_application > life_began OFFSET 0
    ), of_tier AS (
        SELECT * FROM stored
        WHERE event_id IS NOT NULL AND (
            tier IS NULL OR tier = (SELECT body ->> 'tier' FROM linkgate.lineage WHERE id = event_id))
    )
    SELECT event_id FROM of_tier WHERE story IS NULL
    UNION ALL
    SELECT jsonb_array_elements_text(linkgate._run(
        'certificates.published.not_known_false', policy.id::text,
        json_object_agg(event_id, story)::text))::bigint
    FROM (SELECT *, row_number() OVER () FROM of_tier WHERE story IS NOT NULL) AS link
    GROUP BY row_number / 1000;
END
$$;

CREATE OR REPLACE FUNCTION linkgate.published_at("table" regclass, at timestamptz)
RETURNS TABLE (
    link_key jsonb, confidence_score integer, confidence_tier text, requires_review boolean,
    event_id bigint, written_at timestamptz
) LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH asked AS MATERIALIZED (
        SELECT linkgate._run('certificates.published.table_at', "table"::oid::text,
                             to_jsonb(published_at.at) #>> '{}') #>> '{}' AS name
    ), queued AS (
        SELECT link_key::text AS key
        FROM linkgate.lineage AS event, coalesce(body ->> 'was', kind) AS was
        WHERE kind IN ('queue', 'review', 'removal', 'erased')
          AND link_table = (TABLE asked) AND event.at <= published_at.at
          AND id > (SELECT max(id) FROM linkgate.lineage AS guard
                    WHERE kind = 'guard' AND link_table = (TABLE asked) AND guard.at <= published_at.at
                      AND CASE kind WHEN 'guard' THEN body ->> 'action' END = 'guard')
        GROUP BY 1
        HAVING max(id) FILTER (WHERE was = 'queue') > coalesce(max(id) FILTER (
            WHERE was = 'removal' OR was = 'review' AND body ->> 'item' IS NOT NULL), 0)
    )
    SELECT link_key, score, tier, key IS NOT NULL, id, link.at
    FROM (
        SELECT event.id, event.at, event.link_key, verdict.*, queued.key
        FROM linkgate._published((TABLE asked), published_at.at) AS published (id)
        CROSS JOIN LATERAL (SELECT * FROM linkgate.lineage WHERE id = published.id OFFSET 0) AS event
        CROSS JOIN json_to_record(event.body) AS verdict (score integer, tier text)
        -- A FULL JOIN is never a nested loop, which would work `queued` out again for each link.
        FULL JOIN queued ON queued.key = event.link_key::text OFFSET 0
    ) AS link
    WHERE id IS NOT NULL
$$;
COMMENT ON FUNCTION linkgate.published_at IS
    'The links that were published at a past time, from the lineage. A write counts from when its '
    'statement ran, though readers saw it only from its commit, which PostgreSQL does not record.';
