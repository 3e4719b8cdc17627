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
        'rival', e.body -> 'rival', 'status', d.status, 'reason', e.body ->> 'reason', 'flags', coalesce(d.flags, '{}'),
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

CREATE OR REPLACE FUNCTION linkgate._key_in_words(key jsonb) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp
RETURN CASE jsonb_typeof(key) WHEN 'object' THEN (
    SELECT string_agg(name || '=' || value, ', ') FROM jsonb_each_text(key) AS part (name, value)
) END;

-- Only a question about the past needs the Python code.
CREATE OR REPLACE FUNCTION linkgate._is_known_false(name text, key jsonb, until timestamptz)
RETURNS boolean LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH event AS MATERIALIZED (
        SELECT event_id, kind FROM linkgate.link_history
        WHERE link_key = key AND link_table = name AND at <= until
          AND kind IN ('outcome', 'finding', 'queue', 'review', 'removal')
    )
    SELECT CASE
        WHEN until = 'infinity' THEN EXISTS (
            SELECT FROM linkgate.known_false
            WHERE link_table = (SELECT linkgate._lineage_name(name)) AND link_key = key)
        WHEN until < (SELECT known_false_since FROM linkgate.settings)
          OR NOT EXISTS (SELECT FROM event WHERE kind IN ('outcome', 'finding', 'queue')) THEN false
        ELSE linkgate._run(
            'certificates.published.not_known_false',
            (SELECT max(id) FROM linkgate.lineage WHERE kind = 'policy' AND at <= until)::text,
            json_build_object(0, ARRAY(SELECT event_id FROM event))::text) = '[]'
    END
$$;

-- What people and rivals have made of a link, as sentences.
CREATE OR REPLACE FUNCTION linkgate._in_words(story jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT to_jsonb(ARRAY(
        SELECT 'It is known false: its latest outcome is a failure that no reviewer has settled, '
               'so it is not published.'
        WHERE (story -> 'known_false')::boolean
        UNION ALL
        SELECT 'A reviewer has confirmed it. Matchers'' claims are recorded, and change nothing.'
        WHERE (story -> 'confirmed')::boolean
        UNION ALL
        SELECT format(CASE story ->> 'reason' WHEN 'conflict'
            THEN 'It is in conflict with the weaker link %s, which was stored first. A reviewer '
                 'can swap them, and so does `linkgate reconcile`.'
            ELSE 'It was outranked by %s, and the table allows only one of the two.'
        END, linkgate._key_in_words(story -> 'rival'))
        WHERE story ->> 'rival' IS NOT NULL AND story ->> 'state' IN ('staged', 'legacy')
        UNION ALL
        SELECT format('It is in conflict with %s, a claim of %s that is at least as strong and '
                      'waits in DB1.', linkgate._key_in_words(rival -> 'key'),
                      rival ->> 'claimed_score')
        FROM jsonb_array_elements(story #> '{open_review,rivals}') AS rival
        UNION ALL
        SELECT format('%s disagrees: it claims only %s, and a reviewer is asked which is right.',
                      coalesce('Matcher ' || (claim ->> 'matcher'), 'A matcher with no name'),
                      claim ->> 'claimed_score')
        FROM jsonb_array_elements(story #> '{open_review,disagreements}') AS claim
        UNION ALL
        SELECT format('%s has withdrawn its claim.',
                      coalesce('Matcher ' || matcher, 'A matcher with no name'))
        FROM jsonb_array_elements_text(story -> 'withdrawn_by') AS matcher
        UNION ALL
        SELECT format('A rekey moved it to %s.', linkgate._key_in_words(story -> 'moved_to'))
        WHERE story ->> 'state' = 'moved'))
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
               coalesce(max(event_id) FILTER (
                   WHERE kind = 'removal' OR kind = 'review' AND review_item IS NOT NULL
               ), 0) AS reviewed,
               coalesce(max(event_id) FILTER (WHERE kind = 'rekey' AND (
                   SELECT body -> 'to' IS NOT NULL FROM linkgate.lineage WHERE id = event_id)
               ), 0) AS moved
        FROM history
    ), withdrawn AS MATERIALIZED (
        SELECT matcher FROM (
            SELECT DISTINCT ON (matcher) matcher, kind
            FROM (SELECT * FROM linkgate._claim_events WHERE link_key = key OFFSET 0) AS claim
            WHERE link_table = (SELECT linkgate._lineage_name(name)) AND at <= until
            ORDER BY matcher, id DESC) AS last_word
        WHERE kind = 'withdrawal'
    ), item AS MATERIALIZED (
        SELECT history.*, (SELECT body FROM linkgate.lineage WHERE id = event_id)
        FROM history, latest, guard
        WHERE kind = 'queue' AND event_id > greatest(reviewed, began, ended)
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
        SELECT state, CASE WHEN state IN ('staged', 'withdrawn') THEN staged
                           WHEN state = 'blocked' THEN blocked
                           ELSE last_row.event_id END AS decision
        FROM guard, latest LEFT JOIN last_row ON true, LATERAL (
            SELECT CASE
                WHEN stored > greatest(removed, began, ended) THEN
                    CASE last_row.kind WHEN 'legacy' THEN 'legacy' ELSE 'stored' END
                WHEN retracted > reinstated THEN 'retracted'
                WHEN moved > greatest(stored, staged) THEN 'moved'
                WHEN staged > greatest(stored, removed) THEN CASE WHEN EXISTS (
                    SELECT FROM withdrawn JOIN history ON event_id = staged
                    WHERE withdrawn.matcher IS NOT DISTINCT FROM history.matcher
                ) THEN 'withdrawn' ELSE 'staged' END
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
          AND reason <> 'rekeyed'
    ), moves AS MATERIALIZED (
        SELECT event_id, history.at, body -> 'from' AS "from", body -> 'to' AS "to", note, db_role
        FROM history JOIN linkgate.lineage ON id = event_id WHERE history.kind = 'rekey'
    ), found AS MATERIALIZED (
        SELECT coalesce(linkgate._grounds(decision), '{}') AS grounds,
               linkgate._is_known_false(name, key, until) AS known_false
        FROM standing
    )
    SELECT grounds || jsonb_build_object(
        'table', name, 'key', key, 'at', nullif(until, 'infinity'), 'state', state,
        'guarded', began > ended,
        'published', state = 'stored' AND NOT known_false, 'known_false', known_false,
        'confirmed', state = 'stored' AND grounds -> 'flags' ? 'confirmed',
        'withdrawn_by', ARRAY(SELECT matcher FROM withdrawn ORDER BY matcher),
        'moved_to', (SELECT body -> 'to' FROM linkgate.lineage WHERE id = moved AND state = 'moved'),
        'open_review', (
            SELECT jsonb_build_object(
                'id', min(review_item), 'opened_at', min(at),
                'reason', (array_agg(reason ORDER BY event_id))[1],
                'held', bool_or(body -> 'proposal' IS NOT NULL),
                'rivals', coalesce(jsonb_agg((body #> '{rivals,0}')::jsonb ORDER BY event_id)
                    FILTER (WHERE body -> 'rivals' IS NOT NULL), '[]'),
                'disagreements', coalesce(jsonb_agg(jsonb_build_object(
                    'matcher', body #> '{dissent,matcher}',
                    'claimed_score', body #> '{dissent,claimed_score}'
                ) ORDER BY event_id) FILTER (WHERE body -> 'dissent' IS NOT NULL), '[]'))
            FROM item
            HAVING count(*) > 0),
        'later_attempt_count', (SELECT count(*) FROM attempts),
        'later_attempts', (
            SELECT coalesce(jsonb_agg(shown ORDER BY event_id), '[]')
            FROM (SELECT * FROM attempts ORDER BY event_id DESC LIMIT 100) AS shown),
        'reviews', (
            SELECT coalesce(jsonb_agg(shown ORDER BY event_id), '[]') FROM (
                SELECT event_id, at, result AS action, note, review_item, db_role
                FROM history WHERE kind = 'review') AS shown),
        'moves', (SELECT coalesce(jsonb_agg(moves ORDER BY event_id), '[]') FROM moves),
        'removals', (
            SELECT coalesce(jsonb_agg(shown ORDER BY event_id), '[]') FROM (
                SELECT event_id, at, cause, db_role FROM history WHERE kind = 'removal') AS shown),
        'outcomes', (
            SELECT coalesce(jsonb_agg(shown ORDER BY event_id), '[]') FROM (
                SELECT event_id, at, matcher, claimed_score, result AS outcome, db_role
                FROM history WHERE kind IN ('outcome', 'finding')) AS shown))
    FROM standing, guard, latest, found
$$;

CREATE OR REPLACE FUNCTION linkgate.explain_by_name(
    "table" text, key jsonb, at timestamptz DEFAULT NULL
) RETURNS jsonb LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    name text;
    known_as text;
    story jsonb;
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
    story := linkgate._story(name, key, coalesce(at, 'infinity'));
    RETURN story || jsonb_build_object('in_words', linkgate._in_words(story));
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
    'since, and its reviews, removals and outcomes. in_words tells of rivals, failures, '
    'confirmations, withdrawals and disagreements. It only reads.';
