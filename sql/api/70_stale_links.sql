CREATE OR REPLACE FUNCTION linkgate._aged(
    policy_event bigint, evidence jsonb, matcher text, tier text, level text
) RETURNS jsonb LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('clients.lookup.aged', policy_event::text, evidence::text, matcher, tier, level);

-- Only a dated signal ages. Looking for one in an event's text spares every other event the
-- parsing, the search for a later version and the call to Python.
CREATE OR REPLACE VIEW linkgate.stale_links AS
SELECT stored.link_table, dated.link_key, stored.matcher, stored.score, stored.tier,
       stored.evidence_level, stored.stored_at,
       now ->> 'reason' AS reason,
       now ->> 'tier' AS tier_now,
       now ->> 'level' AS level_now,
       now -> 'aged_signals' AS aged_signals,
       now -> 'assessment' AS assessment,
       stored.evidence, dated.id AS event_id
FROM linkgate.lineage AS dated,
LATERAL (SELECT * FROM linkgate.stored_claims WHERE event_id = dated.id OFFSET 0) AS stored,
LATERAL (
    SELECT linkgate._aged(
        (SELECT max(id) FROM linkgate.lineage WHERE kind = 'policy'),
        stored.evidence, stored.matcher, stored.tier, stored.evidence_level)
    OFFSET 0
) AS weighed (now)
WHERE dated.kind = 'application' AND dated.body::text LIKE '%"observed\_at": "%' AND now IS NOT NULL;
COMMENT ON VIEW linkgate.stale_links IS
    'Stored links whose evidence has aged below their tier under the policy in force, with what it '
    'earns now and why.';
