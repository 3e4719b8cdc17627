-- A spot check draws tied links out of turn, so their outcomes would skew a factor. But only a fifth
-- of a matcher's outcomes are left out: where ties are common, they are part of its record.
CREATE OR REPLACE FUNCTION linkgate._ties_to_spare(matcher text) RETURNS integer
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 40 - count(body -> 'tied') FROM (
        SELECT body FROM linkgate.lineage
        WHERE kind = 'outcome' AND coalesce(body ->> 'matcher', '') = coalesce(matcher, '')
        ORDER BY id DESC LIMIT 200
    ) AS latest
$$;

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
            AS edges,
            document #>> ARRAY['tables', spot_check.link_table, 'cardinality'] <> 'many_to_many'
            AS has_rivals
        FROM linkgate.policies ORDER BY event_id DESC LIMIT 1
    ), thickness AS MATERIALIZED (
        SELECT coalesce(pair.matcher, '') AS matcher,
               edges[width_bucket(pair.claimed_score, edges)] AS band, count(value) AS pairs,
               count(value) FILTER (WHERE is_recent) AS outcomes,
               sum(value) FILTER (WHERE is_recent) AS successes
        FROM linkgate._outcome_events AS pair, policy,
             LATERAL (SELECT pair.at > now() - interval '30 days') AS age (is_recent)
        WHERE supersedes IS NULL
        GROUP BY 1, 2
    ), latest AS (
        -- The claim that an outcome would be paired with.
        SELECT DISTINCT ON (claim.link_key::text COLLATE "C", claim.matcher)
               event_id, claim.link_key, coalesce(claim.matcher, '') AS matcher,
               claim.context, claim.claimed_score,
               edges[width_bucket(claim.claimed_score::integer, edges)] AS band
        FROM linkgate.decisions AS claim, policy
        WHERE claim.link_table = spot_check.link_table AND score IS NOT NULL
          AND (spot_check.matcher IS NULL OR claim.matcher = spot_check.matcher)
          AND NOT flags && '{approved,promoted,rescored,reconciled,confirmed}'
        ORDER BY claim.link_key::text COLLATE "C", claim.matcher, event_id DESC
    ), waiting AS MATERIALIZED (
        SELECT latest.*, lot, state.kind = 'application' AS is_stored
        FROM latest LEFT JOIN LATERAL (
            SELECT kind, body ->> 'reason' AS reason FROM (
                SELECT * FROM linkgate.lineage WHERE link_key = latest.link_key OFFSET 0
            ) AS event
            WHERE kind IN ('stage', 'application') AND event.link_table = (TABLE known_as)
            ORDER BY id DESC LIMIT 1
        ) AS state ON true, sha256(convert_to(concat(seed, link_key, latest.matcher), 'UTF8')) AS lot
        WHERE NOT EXISTS (
            SELECT FROM (
                SELECT * FROM linkgate.lineage WHERE link_key = latest.link_key OFFSET 0
            ) AS pair
            WHERE pair.link_table = (TABLE known_as) AND CASE pair.kind
                WHEN 'outcome' THEN coalesce(body ->> 'matcher', '') = latest.matcher
                WHEN 'rekey' THEN id > latest.event_id AND body -> 'to' IS NOT NULL END)
          AND state.reason IS DISTINCT FROM 'outranked'  -- its outcome would count toward no factor
    ), tied AS (
        SELECT event_id, band, lot, waiting.matcher,
               row_number() OVER (PARTITION BY waiting.matcher ORDER BY lot) AS turn
        FROM waiting
        WHERE (SELECT has_rivals FROM policy) AND is_stored AND link_key IN (
            SELECT item.link_key FROM linkgate.lineage AS item
            WHERE kind = 'queue' AND item.link_table = (TABLE known_as) AND body ->> 'cause' = 'tie')
    ), out_of_turn AS MATERIALIZED (
        -- The label of a tie decides two links, and the gate's choice between them was a guess.
        SELECT event_id, band, lot
        FROM tied JOIN (
            SELECT tied.matcher, linkgate._ties_to_spare(tied.matcher) AS spare FROM tied GROUP BY 1
        ) AS allowed USING (matcher)
        WHERE turn <= spare
        ORDER BY turn, lot LIMIT size / 5
    ), in_turn AS MATERIALIZED (
        SELECT *, row_number() OVER (PARTITION BY waiting.matcher, band ORDER BY lot) AS turn
        FROM waiting WHERE event_id NOT IN (SELECT event_id FROM out_of_turn)
    ), room AS MATERIALIZED (
        SELECT size - count(*) AS n FROM out_of_turn
    ), bands AS (
        SELECT alike.matcher, band, jsonb_agg(jsonb_build_array(context, claimed_score, n)) AS claims,
               coalesce(min(outcomes), 0) AS outcomes, coalesce(min(successes), 0) AS successes
        FROM (
            SELECT in_turn.matcher, band, context, claimed_score, count(*) AS n
            FROM in_turn GROUP BY 1, 2, 3, 4
        ) AS alike LEFT JOIN thickness USING (matcher, band)
        GROUP BY 1, 2
    ), shares AS MATERIALIZED (
        SELECT share.*
        FROM policy, jsonb_to_recordset(CASE WHEN has_rivals THEN linkgate._run(
            'calibration.sampling.shares',
            -- The seed says which of two equal bands goes first.
            (SELECT coalesce(jsonb_agg(bands ORDER BY md5(concat(seed, bands.matcher, band))), '[]')
             FROM bands)::text,
            (SELECT greatest(0, n) FROM room)::text) END
        ) AS share (matcher text, band integer, share integer)
    ), by_lot AS (
        SELECT event_id, band, lot
        FROM in_turn LEFT JOIN thickness USING (matcher, band) LEFT JOIN shares USING (matcher, band)
        WHERE share IS NULL OR turn <= share
        -- With no shares, each band gives one claim in each turn, and the thinnest go first.
        ORDER BY turn, coalesce(thickness.pairs, 0), lot
        LIMIT (TABLE room)
    ), drawn AS (
        TABLE out_of_turn UNION ALL TABLE by_lot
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
    'spread evenly over matchers and bands. Bands with the fewest outcomes are served first. Under '
    'a cardinality, it favours ties and then the bands that seem to let in the most false links.';
