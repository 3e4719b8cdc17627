CREATE OR REPLACE FUNCTION linkgate.spot_check(
    link_table text, size integer, seed text, matcher text DEFAULT NULL
) RETURNS TABLE (
    link_key jsonb, claimed_by text, at timestamptz, band integer, claimed_score integer,
    verdict text, evidence jsonb
) LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH known_as AS MATERIALIZED (
        SELECT linkgate._lineage_name(spot_check.link_table)
    ), policy AS MATERIALIZED (
        SELECT ARRAY(SELECT jsonb_array_elements_text(document #> '{calibration,bands}')::integer)
            AS edges
        FROM linkgate.policies ORDER BY event_id DESC LIMIT 1
    ), thickness AS MATERIALIZED (
        SELECT coalesce(pair.matcher, '') AS matcher,
               edges[width_bucket(pair.claimed_score, edges)] AS band, count(value) AS pairs
        FROM linkgate._outcome_events AS pair, policy
        WHERE supersedes IS NULL
        GROUP BY 1, 2
    ), latest AS (
        -- The claim that an outcome would be paired with.
        SELECT DISTINCT ON (claim.link_key::text COLLATE "C", claim.matcher)
               event_id, claim.link_key, coalesce(claim.matcher, '') AS matcher,
               edges[width_bucket(claim.claimed_score::integer, edges)] AS band
        FROM linkgate.decisions AS claim, policy
        WHERE claim.link_table = spot_check.link_table AND score IS NOT NULL
          AND (spot_check.matcher IS NULL OR claim.matcher = spot_check.matcher)
          AND NOT flags && '{approved,promoted,rescored,reconciled,confirmed}'
        ORDER BY claim.link_key::text COLLATE "C", claim.matcher, event_id DESC
    ), drawn AS (
        SELECT event_id, band, lot
        FROM latest LEFT JOIN thickness USING (matcher, band),
             sha256(convert_to(concat(seed, link_key, latest.matcher), 'UTF8')) AS lot
        WHERE NOT EXISTS (
            SELECT FROM (
                SELECT * FROM linkgate.lineage WHERE link_key = latest.link_key OFFSET 0
            ) AS pair
            WHERE kind = 'outcome' AND pair.link_table = (TABLE known_as)
              AND coalesce(body ->> 'matcher', '') = latest.matcher)
          -- Its outcome would not count toward a factor.
          AND 'outranked' IS DISTINCT FROM (
            SELECT body ->> 'reason' FROM (
                SELECT * FROM linkgate.lineage WHERE link_key = latest.link_key OFFSET 0
            ) AS state
            WHERE kind IN ('stage', 'application') AND state.link_table = (TABLE known_as)
            ORDER BY id DESC LIMIT 1)
        -- Each band gives one claim in each turn, and the thinnest go first.
        ORDER BY row_number() OVER (PARTITION BY latest.matcher, band ORDER BY lot),
                 coalesce(thickness.pairs, 0), lot
        LIMIT size
    )
    SELECT claim.link_key, claim.matcher, claim.at, band, claim.claimed_score::integer,
           CASE kind WHEN 'application' THEN 'passed' WHEN 'stage' THEN 'DB1'
               WHEN 'hold' THEN 'held' ELSE reason END,
           claim.evidence
    FROM drawn, LATERAL (SELECT * FROM linkgate.decisions WHERE event_id = drawn.event_id OFFSET 0)
        AS claim
    ORDER BY lot
$$;
COMMENT ON FUNCTION linkgate.spot_check IS
    'A seeded sample of a table''s claims that have no outcome and are not outranked, DB1 included, '
    'spread evenly over matchers and bands. Bands with the fewest outcomes are served first.';
