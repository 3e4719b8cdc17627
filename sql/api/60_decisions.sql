-- These call no function of linkgate's, so the right to read a view is enough.

CREATE OR REPLACE VIEW linkgate.decisions AS
SELECT id AS event_id, at,
       coalesce((TABLE linkgate._renamed) ->> link_table, link_table) AS link_table,
       link_key, kind,
       CASE kind WHEN 'application' THEN 'PASSED' ELSE 'BLOCKED' END AS status,
       kind = 'hold' AS held,
       b.reason,
       CASE WHEN b.reason = 'tier_mismatch' THEN '{data_error}' ELSE coalesce(b.stamp[5:], '{}') END
           || CASE WHEN b.moved IS NOT NULL THEN '{moved}'::text[] END AS flags,
       b.matcher, b.context, b.method AS match_method,
       coalesce(b.claimed_score, b.attempted_score) AS claimed_score,
       coalesce(b.claimed_tier, b.tier) AS claimed_tier,
       b.score, b.tier, b.level AS evidence_level,
       (b.stamp[4]::integer * 0.0001)::numeric(5, 4) AS factor,
       b.stamp[3]::bigint AS factor_event,
       coalesce(b.stamp[2]::integer, b.policy_version) AS policy_version,
       b.stamp[1]::bigint AS epoch,
       b.version AS link_version,
       b.role AS db_role, coalesce(b.login, b.role) AS login, b.run,
       b.evidence::jsonb AS evidence, hash
FROM linkgate.lineage,
     json_to_record(CASE WHEN kind IN ('application', 'block', 'stage', 'hold') THEN body END) AS b (
         reason text, matcher text, context text, method text, claimed_score bigint,
         attempted_score bigint, claimed_tier text, score integer, tier text, level text,
         stamp text[], policy_version integer, version bigint, role text, login text, run text,
         evidence json, moved bigint)
WHERE kind IN ('application', 'block', 'stage', 'hold');
COMMENT ON VIEW linkgate.decisions IS
    'One row for each claim that passed, was blocked or was held. Where a claim was invalid, what '
    'was sent is in confidence_audit under the same id, and the claim''s columns here are null. The '
    'flag moved marks a decision that a rekey repeated under a new key.';

CREATE OR REPLACE VIEW linkgate.link_history AS
SELECT id AS event_id, at,
       coalesce((TABLE linkgate._renamed) ->> link_table, link_table) AS link_table,
       link_key, kind,
       coalesce(b.action, b.outcome) AS result,
       b.reason, b.cause, b.matcher,
       coalesce(b.claimed_score, b.attempted_score) AS claimed_score, b.score, b.tier,
       b.version AS link_version,
       CASE kind WHEN 'queue' THEN coalesce(b.item, id) ELSE b.item END AS review_item,
       b.note, b.role AS db_role, coalesce(b.login, b.role) AS login, b.run, hash
FROM linkgate.lineage,
     json_to_record(CASE WHEN link_table IS NOT NULL AND link_key IS NOT NULL THEN body END) AS b (
         action text, outcome text, reason text, cause text, matcher text, claimed_score bigint,
         attempted_score bigint, score integer, tier text, version bigint, item bigint, note text,
         role text, login text, run text)
WHERE link_table IS NOT NULL AND link_key IS NOT NULL;
COMMENT ON VIEW linkgate.link_history IS
    'Everything that happened to each link. Select by link_table and link_key, and order by event_id.';

CREATE OR REPLACE VIEW linkgate.reviews AS
SELECT id AS event_id, at,
       coalesce((TABLE linkgate._renamed) ->> link_table, link_table) AS link_table,
       link_key, b.action, b.note, b.item AS review_item,
       (SELECT opening.at FROM linkgate.lineage AS opening WHERE opening.id = b.item) AS opened_at,
       (SELECT opening.body ->> 'reason' FROM linkgate.lineage AS opening
        WHERE opening.id = coalesce(b.item, b.proposal_event)) AS reason,
       b.proposal_event, b.role AS db_role, coalesce(b.login, b.role) AS login, b.run, hash
FROM linkgate.lineage,
     json_to_record(CASE kind WHEN 'review' THEN body END) AS b (
         action text, note text, item bigint, proposal_event bigint, role text, login text, run text)
WHERE kind = 'review';
COMMENT ON VIEW linkgate.reviews IS 'Every decision of a reviewer. Open items are in review_queue.';
