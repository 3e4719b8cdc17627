-- Plain SQL, so that a new connection does not wait for the Python code to load. The helpers
-- inherit explain_by_name's rights and settings.

-- A word counts as the policy of that cycle mapped it, whatever it has come to mean since.
CREATE OR REPLACE FUNCTION linkgate._pairs_behind(factor_event bigint) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH words AS MATERIALIZED (
        SELECT jsonb_object_agg(lower(regexp_replace(word, '\s', '', 'g')), meaning.key) AS mapping
        FROM (
            SELECT body FROM linkgate.lineage WHERE kind = 'policy' AND id < factor_event
            ORDER BY id DESC LIMIT 1
        ) AS policy,
             json_each(body -> 'document' -> 'outcomes') AS meaning,
             json_array_elements_text(meaning.value) AS word
    )
    SELECT coalesce(jsonb_agg(jsonb_build_object(
               'event_id', pair.id, 'link_key', pair.link_key,
               'link_table', coalesce((TABLE linkgate._renamed) ->> pair.link_table, pair.link_table),
               'claimed_score', b.claimed_score,
               'outcome', coalesce(mapping ->> lower(regexp_replace(b.word, '\s', '', 'g')), b.outcome)
           ) ORDER BY position), '[]')
    FROM words,
         json_array_elements_text((SELECT body -> 'pairs' FROM linkgate.lineage WHERE id = factor_event))
             WITH ORDINALITY AS listed (id, position),
         LATERAL (SELECT * FROM linkgate.lineage WHERE id = listed.id::bigint OFFSET 0) AS pair,
         json_to_record(pair.body) AS b (claimed_score integer, word text, outcome text)
$$;

-- One decision or legacy event, with everything that it rests on.
CREATE OR REPLACE FUNCTION linkgate._grounds(event bigint) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object(
        'event_id', e.id, 'kind', e.kind, 'decided_at', e.at, 'hash', encode(e.hash, 'hex'),
        'status', d.status, 'reason', e.body ->> 'reason', 'flags', coalesce(d.flags, '{}'),
        'errors', coalesce(
            e.body -> 'errors',
            (SELECT report -> 'errors' FROM linkgate.confidence_audit WHERE id = e.id), '[]'),
        'claim', jsonb_build_object(
            'matcher', coalesce(d.matcher, old ->> 'matcher'),
            'context', coalesce(d.context, old ->> 'context'),
            'match_method', coalesce(d.match_method, old ->> 'match_method'),
            'claimed_score', coalesce(to_json(d.claimed_score), old -> 'confidence_score'),
            'claimed_tier', coalesce(d.claimed_tier, old ->> 'confidence_tier')),
        'evidence', d.evidence, 'evidence_level', d.evidence_level, 'score', d.score, 'tier', d.tier,
        'db_role', e.body ->> 'role', 'login', coalesce(e.body ->> 'login', e.body ->> 'role'),
        'run', e.body ->> 'run',
        'policy_version', coalesce(d.policy_version, (
            SELECT (body ->> 'version')::integer FROM linkgate.lineage
            WHERE kind = 'policy' AND id < e.id ORDER BY id DESC LIMIT 1)),
        'code_hash', (
            SELECT body ->> 'code' FROM linkgate.lineage
            WHERE kind = 'install' AND id <= coalesce(d.epoch, e.id)
            ORDER BY id DESC LIMIT 1),
        'factor', d.factor,
        'factor_event', (
            SELECT to_jsonb(f) || jsonb_build_object(
                'hash', encode(f.hash, 'hex'), 'window_hash', encode(f.window_hash, 'hex'))
            FROM linkgate.factor_history AS f WHERE f.event_id = d.factor_event),
        'pairs', linkgate._pairs_behind(d.factor_event),
        'seal', (
            SELECT jsonb_build_object(
                'number', number, 'sealed_at', s.sealed_at, 'leaf_index', leaf_index,
                'tree_size', tree_size, 'root', encode(root, 'hex'), 'hash', encode(s.hash, 'hex'))
            FROM linkgate.seal_of(e.id) JOIN linkgate.seals AS s ON number = seal))
    FROM linkgate.lineage AS e
    LEFT JOIN (SELECT * FROM linkgate.decisions WHERE event_id = event) AS d ON true,
    LATERAL (SELECT e.body -> 'stored') AS legacy (old)
    WHERE e.id = event
$$;

CREATE OR REPLACE FUNCTION linkgate._story(name text, key jsonb, until timestamptz) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH history AS MATERIALIZED (
        SELECT * FROM linkgate.link_history
        WHERE link_key = key AND link_table = name AND at <= until
    ), guards AS MATERIALIZED (
        SELECT id, body ->> 'action' AS action
        FROM linkgate.lineage
        WHERE kind = 'guard' AND link_table = (SELECT linkgate._lineage_name(name)) AND at <= until
    ), guard AS MATERIALIZED (
        SELECT coalesce(max(id) FILTER (WHERE action = 'guard'), 0) AS began,
               coalesce(max(id) FILTER (WHERE action = 'unguard'), 0) AS ended
        FROM guards
    ), latest AS MATERIALIZED (
        SELECT coalesce(max(event_id) FILTER (WHERE kind IN ('application', 'legacy')), 0) AS stored,
               coalesce(max(event_id) FILTER (WHERE kind = 'removal'), 0) AS removed,
               coalesce(max(event_id) FILTER (WHERE kind = 'stage'), 0) AS staged,
               coalesce(max(event_id) FILTER (WHERE kind IN ('block', 'hold')), 0) AS blocked,
               coalesce(max(event_id) FILTER (WHERE result = 'retract'), 0) AS retracted,
               coalesce(max(event_id) FILTER (WHERE result = 'reinstate'), 0) AS reinstated,
               coalesce(max(event_id) FILTER (WHERE kind IN ('review', 'removal')), 0) AS reviewed
        FROM history
    ), last_row AS (
        -- Versions, not ids, order a row's events. They start again after a removal or a guard.
        SELECT event_id, kind FROM history
        WHERE kind IN ('application', 'legacy') AND event_id > (
            SELECT coalesce(max(id), 0) FROM latest, (
                SELECT id FROM guards WHERE action = 'guard'
                UNION ALL SELECT event_id FROM history WHERE kind = 'removal') AS restarts
            WHERE id < stored)
        ORDER BY link_version DESC LIMIT 1
    ), standing AS MATERIALIZED (
        SELECT state, CASE state WHEN 'staged' THEN staged WHEN 'blocked' THEN blocked
                          ELSE last_row.event_id END AS decision
        FROM guard, latest LEFT JOIN last_row ON true, LATERAL (
            SELECT CASE
                WHEN stored > greatest(removed, began, ended) THEN
                    CASE last_row.kind WHEN 'legacy' THEN 'legacy' ELSE 'stored' END
                WHEN retracted > reinstated THEN 'retracted'
                WHEN staged > greatest(stored, removed) THEN 'staged'
                WHEN stored > removed THEN 'unguarded'
                WHEN removed > 0 THEN 'removed'
                WHEN blocked > 0 THEN 'blocked'
                ELSE 'unknown'
            END
        ) AS found (state)
    ), attempts AS MATERIALIZED (
        SELECT event_id, at, kind, reason, matcher, claimed_score, score, tier, db_role
        FROM history, standing
        WHERE kind IN ('block', 'stage', 'hold') AND event_id > coalesce(decision, 0)
    )
    SELECT coalesce(linkgate._grounds(decision), '{}') || jsonb_build_object(
        'table', name, 'key', key, 'at', nullif(until, 'infinity'), 'state', state,
        'guarded', began > ended,
        'open_review', (
            SELECT jsonb_build_object(
                'id', min(review_item), 'opened_at', min(at),
                'reason', (array_agg(reason ORDER BY event_id))[1],
                'held', bool_or((
                    SELECT body -> 'proposal' IS NOT NULL FROM linkgate.lineage WHERE id = event_id)))
            FROM history WHERE kind = 'queue' AND event_id > greatest(reviewed, began, ended)
            HAVING count(*) > 0),
        'later_attempt_count', (SELECT count(*) FROM attempts),
        'later_attempts', (
            SELECT coalesce(jsonb_agg(shown ORDER BY event_id), '[]')
            FROM (SELECT * FROM attempts ORDER BY event_id DESC LIMIT 100) AS shown),
        'reviews', (
            SELECT coalesce(jsonb_agg(shown ORDER BY event_id), '[]') FROM (
                SELECT event_id, at, result AS action, note, review_item, db_role
                FROM history WHERE kind = 'review') AS shown),
        'removals', (
            SELECT coalesce(jsonb_agg(shown ORDER BY event_id), '[]') FROM (
                SELECT event_id, at, cause, db_role FROM history WHERE kind = 'removal') AS shown),
        'outcomes', (
            SELECT coalesce(jsonb_agg(shown ORDER BY event_id), '[]') FROM (
                SELECT event_id, at, matcher, claimed_score, result AS outcome, db_role
                FROM history WHERE kind = 'outcome') AS shown))
    FROM standing, guard, latest
$$;

CREATE OR REPLACE FUNCTION linkgate.explain_by_name(
    "table" text, key jsonb, at timestamptz DEFAULT NULL
) RETURNS jsonb LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    name text;
    known_as text;
BEGIN
    SELECT known.name, lineage_name INTO name, known_as FROM linkgate.table_names AS known
    WHERE CASE WHEN known.name ~ '#\d+$' OR "table" ~ '#\d+$' THEN known.name = "table"
               ELSE parse_ident(known.name) = parse_ident("table") END;
    IF name IS NULL THEN
        RAISE '% has never been guarded', coalesce("table", 'a null table') USING ERRCODE = '22023',
            HINT = 'Name a table, as schema.table, that a policy in linkgate.policies lists.';
    END IF;
    -- A key that the lineage holds is spelled as the lineage spells it.
    IF NOT EXISTS (SELECT FROM linkgate.lineage WHERE link_key = key AND link_table = known_as) THEN
        key := coalesce(linkgate._run('clients.lookup.spelled_key', name, key::text), key);
    END IF;
    RETURN linkgate._story(name, key, coalesce(at, 'infinity'));
END
$$;
COMMENT ON FUNCTION linkgate.explain_by_name IS
    'linkgate.explain for a table named as schema.table, even one that has since been dropped.';

CREATE OR REPLACE FUNCTION linkgate.explain("table" regclass, key jsonb, at timestamptz DEFAULT NULL)
RETURNS jsonb LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
RETURN linkgate.explain_by_name(coalesce(pg_partition_root("table"), "table")::text, key, at);
COMMENT ON FUNCTION linkgate.explain IS
    'A link''s state now or at a time, and the decision behind it: claim, evidence, role, policy '
    'version, gate code hash, factor, that factor''s pairs and the seal. Then the refused attempts '
    'since, and its reviews, removals and outcomes. It only reads.';
