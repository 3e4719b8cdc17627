CREATE OR REPLACE VIEW linkgate.stored_claims AS
SELECT coalesce((TABLE linkgate._renamed) ->> event.link_table, event.link_table) AS link_table,
       event.link_key,
       event.kind = 'legacy' AS legacy,
       (claim ->> 'version')::bigint AS version,
       coalesce(claim ->> 'matcher', claim #>> '{stored,matcher}') AS matcher,
       coalesce(claim ->> 'context', claim #>> '{stored,context}') AS context,
       coalesce(claim ->> 'method', claim #>> '{stored,match_method}') AS match_method,
       coalesce(claim ->> 'claimed_score', claim #>> '{stored,confidence_score}')::bigint
           AS claimed_score,
       coalesce(claim ->> 'score', claim #>> '{stored,confidence_score}')::bigint AS score,
       coalesce(claim ->> 'tier', claim #>> '{stored,confidence_tier}') AS tier,
       claim ->> 'level' AS evidence_level,
       claim -> 'evidence' AS evidence,
       event.at AS stored_at,
       event.id AS event_id
FROM linkgate.lineage AS event
JOIN linkgate.guarded_tables ON name = event.link_table AND guard_event < event.id
CROSS JOIN LATERAL (SELECT event.body::jsonb OFFSET 0) AS parsed (claim)
WHERE event.kind IN ('application', 'legacy')
  AND NOT EXISTS (
      -- Fenced, or a lineage with no statistics yet has its ids scanned for every link.
      SELECT FROM (SELECT * FROM linkgate.lineage WHERE link_key = event.link_key OFFSET 0) AS other
      WHERE other.link_table = event.link_table
        AND other.id > guard_event AND other.id <> event.id
        AND CASE
            WHEN other.kind = 'removal' THEN other.id > event.id
            WHEN other.kind IN ('application', 'legacy') THEN
                (other.body ->> 'version')::bigint > (event.body ->> 'version')::bigint
                AND NOT EXISTS (
                    SELECT FROM (
                        SELECT * FROM linkgate.lineage WHERE link_key = event.link_key OFFSET 0
                    ) AS removal
                    WHERE removal.link_table = event.link_table
                      AND removal.kind = 'removal' AND removal.id > other.id)
        END
      OFFSET 0);
COMMENT ON VIEW linkgate.stored_claims IS
    'The claim and verdict of each stored link, as the lineage has them.';

CREATE OR REPLACE VIEW linkgate._claim_events AS
SELECT id, at, kind, link_table, link_key, claim.*
FROM linkgate.lineage,
     json_to_record(CASE WHEN kind IN ('application', 'stage', 'hold', 'block', 'withdrawal')
                    THEN body END) AS claim (
         matcher text, context text, method text, claimed_score integer, claimed_tier text,
         score integer, tier text, reason text, stamp text[], evidence json)
WHERE kind IN ('application', 'stage', 'hold', 'block', 'withdrawal')
  AND (kind = 'withdrawal' OR NOT stamp && '{approved,promoted,rescored,reconciled,confirmed}');

CREATE OR REPLACE VIEW linkgate.link_claims AS
SELECT coalesce((TABLE linkgate._renamed) ->> link_table, link_table) AS link_table,
       link_key, matcher, context, method AS match_method, claimed_score,
       coalesce(claimed_tier, tier) AS claimed_tier, score, tier, evidence::jsonb AS evidence,
       CASE kind WHEN 'application' THEN 'PASSED' ELSE 'BLOCKED' END AS status, reason,
       later.withdrawals > 0 AS withdrawn, at AS claimed_at, id AS event_id
FROM linkgate._claim_events AS claim,
LATERAL (
    SELECT count(*) FILTER (WHERE kind = 'withdrawal'), count(*) FILTER (WHERE kind <> 'withdrawal')
    FROM (SELECT * FROM linkgate._claim_events WHERE link_key = claim.link_key OFFSET 0) AS other
    WHERE other.link_table = claim.link_table AND other.id > claim.id
      AND other.matcher IS NOT DISTINCT FROM claim.matcher
) AS later (withdrawals, claims)
WHERE kind <> 'withdrawal' AND later.claims = 0
  AND NOT EXISTS (
      SELECT FROM (SELECT * FROM linkgate.lineage WHERE link_key = claim.link_key OFFSET 0) AS move
      WHERE move.kind = 'rekey' AND move.link_table = claim.link_table AND move.id > claim.id
        AND move.body -> 'to' IS NOT NULL);
COMMENT ON VIEW linkgate.link_claims IS
    'Each matcher''s latest valid claim on each link, with the verdict that it got then.';

CREATE OR REPLACE VIEW linkgate.review_queue AS
SELECT item.id,
       named.link_table,
       item.link_key,
       opening.at AS opened_at,
       -- A later claim is held as pending_review, which says nothing of why the item is open.
       CASE latest.body ->> 'reason' WHEN 'pending_review' THEN opening.body ->> 'reason'
           ELSE latest.body ->> 'reason' END AS reason,
       latest.body ->> 'cause' AS cause,
       proposal IS NOT NULL AS held,
       coalesce(proposal ->> 'matcher', CASE WHEN proposal IS NULL THEN stored.matcher END)
           AS matcher,
       stored.matcher AS stored_matcher,
       stored.claimed_score AS stored_claimed_score,
       stored.score AS stored_score,
       stored.tier AS stored_tier,
       stored.evidence AS stored_evidence,
       proposal ->> 'matcher' AS proposed_matcher,
       (proposal ->> 'claimed_score')::integer AS proposed_claimed_score,
       (proposal ->> 'score')::integer AS proposed_score,
       proposal ->> 'tier' AS proposed_tier,
       proposal -> 'evidence' AS proposed_evidence,
       proposal -> 'columns' AS proposed_columns,
       item.latest_event,
       (SELECT jsonb_agg(rival ORDER BY (rival ->> 'stored')::boolean, rival ->> 'key') FROM (
           SELECT DISTINCT ON (rival -> 'key') rival
           FROM (SELECT * FROM linkgate.lineage WHERE link_key = item.link_key OFFSET 0) AS event,
                jsonb_array_elements((event.body -> 'rivals')::jsonb) AS rival
           WHERE event.kind = 'queue' AND event.id >= item.id AND event.link_table = item.link_table
             AND NOT rival -> 'key' ? 'erased'
           ORDER BY rival -> 'key', event.id DESC) AS shown
       ) AS rivals,
       (SELECT jsonb_agg(to_jsonb(claim) - '{link_table,link_key}'::text[] ORDER BY claim.matcher)
        FROM (SELECT * FROM linkgate.link_claims WHERE link_key = item.link_key OFFSET 0) AS claim
        WHERE claim.link_table = named.link_table
       ) AS claims
FROM linkgate.review_items AS item
CROSS JOIN coalesce((TABLE linkgate._renamed) ->> item.link_table, item.link_table)
    AS named (link_table)
JOIN linkgate.lineage AS opening ON opening.id = item.id
JOIN linkgate.lineage AS latest ON latest.id = item.latest_event
CROSS JOIN LATERAL (SELECT (latest.body -> 'proposal')::jsonb OFFSET 0) AS parsed (proposal)
LEFT JOIN LATERAL (
    SELECT * FROM linkgate.stored_claims
    WHERE link_key = item.link_key AND link_table = named.link_table LIMIT 1
) AS stored ON true;
COMMENT ON VIEW linkgate.review_queue IS
    'One open item for each held or flagged link, with the stored claim beside the latest proposal.';

CREATE OR REPLACE VIEW linkgate.db1_links AS
SELECT coalesce((TABLE linkgate._renamed) ->> link_table, link_table) AS link_table,
       link_key,
       body ->> 'reason' AS reason,
       body ->> 'matcher' AS matcher,
       body ->> 'context' AS context,
       body ->> 'method' AS match_method,
       (body ->> 'claimed_score')::integer AS claimed_score,
       coalesce(body ->> 'claimed_tier', body ->> 'tier') AS claimed_tier,
       (body ->> 'score')::integer AS confidence_score,
       body ->> 'tier' AS confidence_tier,
       body ->> 'level' AS evidence_level,
       (body -> 'evidence')::jsonb AS evidence,
       true AS requires_review,
       at AS staged_at,
       id AS event_id,
       (body -> 'rival')::jsonb AS rival
FROM linkgate.lineage AS staged
WHERE kind = 'stage'
  AND NOT EXISTS (
      SELECT FROM (SELECT * FROM linkgate.lineage WHERE link_key = staged.link_key OFFSET 0) AS later
      WHERE later.link_table = staged.link_table
        AND later.id > staged.id AND CASE later.kind
            WHEN 'withdrawal'
                THEN later.body ->> 'matcher' IS NOT DISTINCT FROM staged.body ->> 'matcher'
            WHEN 'rekey' THEN later.body -> 'to' IS NOT NULL
            ELSE later.kind IN ('stage', 'application') END)
  AND NOT EXISTS (
      SELECT FROM linkgate.retractions
      WHERE link_table = staged.link_table AND link_key = staged.link_key OFFSET 0);
COMMENT ON VIEW linkgate.db1_links IS
    'DB1: the latest claim on each link that is speculative, weakly evidenced or stopped by a '
    'rival, unless the link has since passed or been withdrawn or retracted.';

CREATE OR REPLACE FUNCTION linkgate.approve(id bigint, note text, latest_event bigint DEFAULT NULL)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('review.decisions.approve', id::text, note, latest_event::text);
COMMENT ON FUNCTION linkgate.approve IS
    'Apply a review item''s proposal under the current factor. Given the latest_event that the '
    'reviewer saw, it is refused if a newer proposal has come.';

CREATE OR REPLACE FUNCTION linkgate.reject(id bigint, note text, latest_event bigint DEFAULT NULL)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('review.decisions.reject', id::text, note, latest_event::text);
COMMENT ON FUNCTION linkgate.reject IS 'Close a review item and keep the stored link.';

CREATE OR REPLACE FUNCTION linkgate.retract("table" regclass, key jsonb, note text)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('review.verdicts.retract', "table"::oid::text, key::text, note);
COMMENT ON FUNCTION linkgate.retract IS
    'Remove a link that is stored or in DB1, and block claims on it until it is reinstated.';

CREATE OR REPLACE FUNCTION linkgate.reinstate("table" regclass, key jsonb, note text)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('review.verdicts.reinstate', "table"::oid::text, key::text, note);
COMMENT ON FUNCTION linkgate.reinstate IS 'Let matchers claim a retracted link again.';

CREATE OR REPLACE FUNCTION linkgate.confirm("table" regclass, key jsonb, note text)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('review.verdicts.confirm', "table"::oid::text, key::text, note);
COMMENT ON FUNCTION linkgate.confirm IS
    'Say that you have checked a link that is stored, held or in DB1. It is stored at 100, its '
    'published rivals go to DB1, and no matcher''s claim changes it.';

CREATE OR REPLACE FUNCTION linkgate.unconfirm("table" regclass, key jsonb, note text)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('review.verdicts.unconfirm', "table"::oid::text, key::text, note);
COMMENT ON FUNCTION linkgate.unconfirm IS
    'Take back a confirmation. The matchers'' claims decide again, for the rivals it displaced too.';

CREATE OR REPLACE FUNCTION linkgate.rivals("table" regclass, key jsonb)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('review.seating.rivals', "table"::oid::text, key::text);
COMMENT ON FUNCTION linkgate.rivals IS
    'A link''s standing rivals, as an array of key, matcher, claimed_score, score and stored.';

CREATE OR REPLACE FUNCTION linkgate.promote("table" regclass, key jsonb, note text)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('review.decisions.promote', "table"::oid::text, key::text, note);
COMMENT ON FUNCTION linkgate.promote IS
    'Store a claim that waits in DB1, overruling its weak evidence. A speculative score is refused.';

CREATE OR REPLACE FUNCTION linkgate.retract_item(
    id bigint, note text, latest_event bigint DEFAULT NULL
) RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('review.decisions.retract_item', id::text, note, latest_event::text);
COMMENT ON FUNCTION linkgate.retract_item IS
    'Retract the link of a review item, unless another reviewer has decided that item.';

CREATE OR REPLACE FUNCTION linkgate.decide_items(action text, items jsonb, note text)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._run('review.decisions.decide_items', action, items::text, note);
COMMENT ON FUNCTION linkgate.decide_items IS
    'Approve, reject or retract many review items, all or none. Each has an id and optionally the '
    'latest_event that the reviewer saw. Returns their results in order.';

CREATE OR REPLACE VIEW linkgate.retracted_links AS
SELECT coalesce((TABLE linkgate._renamed) ->> retraction.link_table, retraction.link_table)
           AS link_table,
       retraction.link_key, event.at AS retracted_at,
       event.body ->> 'role' AS db_role, event.body ->> 'note' AS note, event_id
FROM linkgate.retractions AS retraction JOIN linkgate.lineage AS event ON event.id = event_id;
COMMENT ON VIEW linkgate.retracted_links IS 'The links that no matcher may claim until reinstated.';

CREATE OR REPLACE VIEW linkgate.confirmed_links AS
SELECT named.link_table, link_key, at AS confirmed_at, body ->> 'role' AS db_role,
       body ->> 'note' AS note, id AS event_id
FROM linkgate.lineage AS event
CROSS JOIN coalesce((TABLE linkgate._renamed) ->> event.link_table, event.link_table)
    AS named (link_table)
WHERE kind = 'review' AND body ->> 'action' = 'confirm'
  AND NOT EXISTS (
      SELECT FROM (SELECT * FROM linkgate.lineage WHERE link_key = event.link_key OFFSET 0) AS later
      WHERE later.link_table = event.link_table AND later.id > event.id
        AND later.kind = 'review' AND later.body ->> 'action' = 'confirm')
  AND EXISTS (
      SELECT FROM linkgate.stored_claims AS stored
      JOIN linkgate.lineage AS application ON application.id = stored.event_id
      WHERE stored.link_key = event.link_key AND stored.link_table = named.link_table
        AND application.body -> 'stamp' ->> -1 = 'confirmed' OFFSET 0);
COMMENT ON VIEW linkgate.confirmed_links IS
    'The links that are stored on a reviewer''s word, which no matcher''s claim changes.';

CREATE OR REPLACE VIEW linkgate.known_false_links AS
SELECT coalesce((TABLE linkgate._renamed) ->> failed.link_table, failed.link_table) AS link_table,
       failed.link_key, event.at AS failed_at, event.body ->> 'role' AS db_role,
       event_id
FROM linkgate.known_false AS failed JOIN linkgate.lineage AS event ON event.id = event_id;
COMMENT ON VIEW linkgate.known_false_links IS
    'The links whose latest outcome is a failure that no reviewer has settled. None is published.';
