-- These call no function of linkgate's, so the right to read a view is enough.

CREATE OR REPLACE VIEW linkgate.factor_history AS
SELECT id AS event_id, at, b.scope, b.matcher, b.context, b.band, b.top, b.cause, b.move,
       (b.before * 0.0001)::numeric(5, 4) AS factor_before,
       (b.factor * 0.0001)::numeric(5, 4) AS factor,
       b.limited_by, b.n,
       (b.claimed * 0.0001)::numeric(5, 4) AS claimed,
       (b.observed * 0.0001)::numeric(5, 4) AS observed,
       (b.target * 0.0001)::numeric(5, 4) AS target,
       b.first AS first_outcome, b.last AS last_outcome, decode(b."window", 'hex') AS window_hash,
       b.supersedes, b.role AS db_role, hash
FROM linkgate.lineage,
     json_to_record(CASE kind WHEN 'factor' THEN body END) AS b (
         scope text, matcher text, context text, band integer, top integer, cause text, move text,
         before integer, factor integer, limited_by text, n integer, claimed integer,
         observed integer, target integer, first bigint, last bigint, "window" text,
         supersedes bigint[], role text)
WHERE kind = 'factor';
COMMENT ON VIEW linkgate.factor_history IS
    'Every cold start, clamp, cycle and correction, with its estimate and the factor it left.';

CREATE OR REPLACE VIEW linkgate.factors AS
SELECT head.scope, latest.matcher, latest.context, latest.band, latest.top, latest.factor,
       latest.n, latest.claimed, latest.observed, head.event_id, latest.at,
       (state.fresh_count + coalesce(inbox.pairs, 0))::integer AS waiting,
       moved.at AS moved_at, moved.factor_before AS moved_from,
       CASE WHEN moved.cause = 'cycle' THEN moved.move ELSE moved.cause END AS moved_by,
       nullif(greatest(to_timestamp(state.frozen_until / 1e6), now()), now()) AS frozen_until
FROM linkgate.factor_heads AS head
JOIN linkgate.calibration_bands AS state USING (scope, band)
LEFT JOIN (
    SELECT scope, band, count(*) AS pairs FROM linkgate.outcome_inbox WHERE counts
    GROUP BY scope, band
) AS inbox USING (scope, band),
LATERAL (SELECT * FROM linkgate.factor_history WHERE event_id = head.event_id OFFSET 0) AS latest,
LATERAL (SELECT * FROM linkgate.factor_history WHERE event_id = state.last_move OFFSET 0) AS moved;
COMMENT ON VIEW linkgate.factors IS
    'Each scope''s own factor in each band, with its latest event''s estimate and its last move. '
    'An undeclared name or context gets the lowest of its own and the declared ones.';

CREATE OR REPLACE VIEW linkgate._outcome_events AS
WITH words AS MATERIALIZED (
    SELECT lower(regexp_replace(word, '\s', '', 'g')) AS word, min(meaning.key) AS outcome
    FROM (SELECT body FROM linkgate.lineage WHERE kind = 'policy' ORDER BY id DESC LIMIT 1) AS policy,
         json_each(body -> 'document' -> 'outcomes') AS meaning,
         json_array_elements_text(meaning.value) AS word
    GROUP BY 1
)
SELECT id AS event_id, at,
       coalesce((TABLE linkgate._renamed) ->> link_table, link_table) AS link_table,
       link_key, b.matcher, b.context, b.claimed_score, b.score,
       now.outcome,
       CASE WHEN b.outranked IS NULL AND b.tied IS NULL THEN
           CASE now.outcome WHEN 'success' THEN 1.0 WHEN 'partial' THEN 0.5 WHEN 'failure' THEN 0.0 END
       END AS value,
       b.word, b.claim AS claim_event, coalesce(b.trial, false) AS trial, b.site, b.supersedes,
       b.role AS db_role, hash
FROM linkgate.lineage,
     json_to_record(CASE kind WHEN 'outcome' THEN body END) AS b (
         claim bigint, matcher text, context text, claimed_score integer, score integer,
         outcome text, word text, trial boolean, site text, supersedes bigint, role text,
         outranked boolean, tied boolean),
     LATERAL (
         SELECT coalesce(min(words.outcome), b.outcome) AS outcome
         FROM words WHERE words.word = lower(regexp_replace(b.word, '\s', '', 'g'))
     ) AS now
WHERE kind = 'outcome';

CREATE OR REPLACE VIEW linkgate.outcomes AS
SELECT event.*, correction.id AS superseded_by
FROM linkgate._outcome_events AS event
LEFT JOIN LATERAL (
    SELECT min(id) AS id
    FROM (
        SELECT event.link_key
        UNION ALL
        SELECT (body -> 'to')::jsonb
        FROM (SELECT * FROM linkgate.lineage WHERE link_key = event.link_key OFFSET 0) AS move
        WHERE kind IN ('rekey', 'erased')
    ) AS known (key),
    LATERAL (SELECT * FROM linkgate.lineage WHERE link_key = key OFFSET 0) AS later
    WHERE kind = 'outcome' AND body ->> 'supersedes' = event.event_id::text
) AS correction ON true;
COMMENT ON VIEW linkgate.outcomes IS
    'Every pair of a claim and its outcome, under the current mapping of words. score is what the '
    'claim was calibrated to. The pairs that stand are those where superseded_by is null. value is '
    'null where the pair does not count: it is indeterminate, or its claim was outranked or tied.';

CREATE OR REPLACE VIEW linkgate.factor_pairs AS
SELECT factor.id AS factor_event, listed.position::integer, pair.*
FROM linkgate.lineage AS factor,
     json_array_elements_text(CASE factor.kind WHEN 'factor' THEN factor.body -> 'pairs' END)
         WITH ORDINALITY AS listed (id, position),
     LATERAL (SELECT * FROM linkgate._outcome_events WHERE event_id = listed.id::bigint OFFSET 0)
         AS pair
WHERE factor.kind = 'factor';
COMMENT ON VIEW linkgate.factor_pairs IS
    'The window of pairs that each cycle read: select by factor_event and order by position. '
    'Cold starts and clamps have none. Words are mapped by today''s policy; explain() uses the '
    'cycle''s own.';

CREATE OR REPLACE VIEW linkgate.anomalies AS
SELECT id AS event_id, at, b.anomaly, b.scope, b.matcher, b.context, b.band, b.top,
       b.count AS outcomes_in_an_hour, b."limit" AS allowed,
       to_timestamp(b.until / 1e6) AS frozen_until, hash
FROM linkgate.lineage,
     json_to_record(CASE kind WHEN 'anomaly' THEN body END) AS b (
         anomaly text, scope text, matcher text, context text, band integer, top integer,
         count bigint, "limit" bigint, until bigint)
WHERE kind = 'anomaly';
COMMENT ON VIEW linkgate.anomalies IS 'Floods of outcomes. Each stops a band''s rises for a day.';

CREATE OR REPLACE VIEW linkgate.bundles AS
SELECT id AS event_id, at, listed.direction, listed.site, listed.sequence,
       body ->> 'digest' AS digest,
       json_array_length(coalesce(body -> 'outcomes', body #> '{signed,payload,pairs}')) AS pairs,
       body ->> 'role' AS db_role
FROM linkgate.bundle_index AS listed JOIN linkgate.lineage ON id = listed.event_id;
COMMENT ON VIEW linkgate.bundles IS 'The bundles of pairs that this database exported and imported.';

CREATE OR REPLACE VIEW linkgate.calibration_lag AS
WITH rules AS (
    SELECT (body #>> '{document,calibration,min_new}')::integer AS min_new,
           (body #>> '{document,calibration,min_samples}')::integer AS min_samples
    FROM linkgate.lineage WHERE kind = 'policy' ORDER BY id DESC LIMIT 1
), inbox AS (
    SELECT scope, band, count(*) FILTER (WHERE counts AND NOT corrects) AS fresh,
           count(*) FILTER (WHERE corrects) AS corrections, min(recorded_at) AS oldest
    FROM linkgate.outcome_inbox GROUP BY scope, band
)
SELECT coalesce(sum(inbox.fresh + corrections + coalesce(fresh_count, 0)), 0)::bigint AS waiting,
       count(*) AS bands_due, min(oldest) AS oldest
FROM inbox LEFT JOIN linkgate.calibration_bands USING (scope, band), rules
WHERE corrections > 0
   OR fresh_count IS NULL  -- recorded under other bands, and yet to be placed
   OR (inbox.fresh + fresh_count >= min_new
       AND inbox.fresh + fresh_count + seen_count >= min_samples);
COMMENT ON VIEW linkgate.calibration_lag IS
    'One row: the pairs waiting in bands that are due a cycle, and when the oldest that '
    'calibration has not yet seen was recorded.';

CREATE OR REPLACE VIEW linkgate.signal_reliability AS
SELECT min(signal.signal_name) AS signal_name, signal.source, min(signal.origin) AS origin,
       count(*) AS outcomes,
       count(*) FILTER (WHERE signal.is_for) AS spoke_for,
       count(*) FILTER (WHERE pair.value = CASE WHEN signal.is_for THEN 0 ELSE 1 END) AS wrong,
       round(avg(CASE WHEN signal.is_for THEN pair.value ELSE 1 - pair.value END), 4) AS reliability,
       max(pair.at) AS last_outcome_at
FROM linkgate.outcomes AS pair
JOIN linkgate.lineage AS claim ON claim.id = pair.claim_event,
LATERAL (
    -- A signal that a claim repeats counts once, and names that differ only in spacing are one.
    SELECT min(name) AS signal_name, item ->> 'source' AS source, min(origin) AS origin,
           ARRAY[regexp_replace(name, '\s', '', 'g'), regexp_replace(origin, '\s', '', 'g')] AS identity,
           sum((item ->> 'weight')::numeric) > 0 AS is_for
    FROM json_array_elements(claim.body -> 'evidence') AS item,
         lower(btrim(item ->> 'signal_name')) AS name, lower(btrim(item ->> 'origin')) AS origin
    GROUP BY 2, 4
    HAVING sum((item ->> 'weight')::numeric) <> 0
) AS signal
WHERE pair.superseded_by IS NULL AND pair.value IS NOT NULL
GROUP BY signal.source, signal.identity;
COMMENT ON VIEW linkgate.signal_reliability IS
    'How often each signal was borne out, by source and origin: a positive weight by a success, '
    'a negative one by a failure.';
