CREATE OR REPLACE FUNCTION linkgate.reserve(subjects text[], holder text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text;
    taken text;
    ending constant timestamptz := now() + interval '10 minutes';
BEGIN
    DELETE FROM linkgate.reservations WHERE subject IN (
        SELECT subject FROM linkgate.reservations WHERE until < now() FOR UPDATE SKIP LOCKED);
    FOREACH wanted IN ARRAY subjects LOOP
        UPDATE linkgate.reservations AS own SET until = ending
        WHERE subject = wanted AND own.holder = reserve.holder;
        IF NOT FOUND THEN
            INSERT INTO linkgate.reservations VALUES (wanted, holder, ending) ON CONFLICT DO NOTHING;
        END IF;
        IF FOUND THEN
            taken := wanted;
            EXIT;
        END IF;
    END LOOP;
    DELETE FROM linkgate.reservations AS own
    WHERE own.holder = reserve.holder AND subject IS DISTINCT FROM taken;
    RETURN taken;
END
$$;
COMMENT ON FUNCTION linkgate.reserve IS
    'The first of the subjects that no other holder has, kept for ten minutes in place of this '
    'holder''s last. It shares out work, and stops no decision.';

CREATE OR REPLACE FUNCTION linkgate.start_spot_check(
    link_table text, size integer, matcher text DEFAULT NULL
) RETURNS bigint LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH started AS MATERIALIZED (
        SELECT nextval('linkgate.event_ids') AS id
    ), links AS (
        SELECT min(drawn.ordinality) AS place, max(claim.event_id) AS event_id
        FROM started, linkgate.spot_check(link_table, size, id::text, matcher) WITH ORDINALITY AS drawn,
             LATERAL (SELECT * FROM linkgate.link_history WHERE link_key = drawn.link_key OFFSET 0)
                 AS claim
        WHERE claim.link_table = start_spot_check.link_table AND claim.at = drawn.at
        GROUP BY drawn.link_key
    )
    INSERT INTO linkgate.spot_checks
    SELECT id, now(), array_agg(event_id ORDER BY place) FROM started, links GROUP BY id
    RETURNING id
$$;
COMMENT ON FUNCTION linkgate.start_spot_check IS
    'Draw a spot check and keep it in spot_check_links. Null where every claim has an outcome.';

CREATE OR REPLACE VIEW linkgate.spot_check_links AS
SELECT spot.id AS spot_check, drawn_at, place::integer, claim.link_table, claim.link_key, (
           SELECT result
           FROM (SELECT * FROM linkgate.link_history WHERE link_key = claim.link_key OFFSET 0) AS said
           WHERE said.link_table = claim.link_table AND kind = 'outcome' AND event_id > spot.id
           ORDER BY event_id DESC LIMIT 1) AS outcome
FROM linkgate.spot_checks AS spot, unnest(claims) WITH ORDINALITY AS drawn (event, place),
     LATERAL (SELECT * FROM linkgate.link_history WHERE event_id = event OFFSET 0) AS claim
WHERE claim.kind <> 'erased' AND NOT EXISTS (
    SELECT FROM (SELECT * FROM linkgate.link_history WHERE link_key = claim.link_key OFFSET 0) AS later
    WHERE later.link_table = claim.link_table AND kind = 'rekey' AND event_id > claim.event_id);
COMMENT ON VIEW linkgate.spot_check_links IS
    'The links of each kept spot check, with the latest outcome since it was drawn. Those '
    'that were erased, archived or rekeyed since are left out.';

CREATE OR REPLACE FUNCTION linkgate.undo("table" regclass, keys jsonb, run text, note text)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('undo.undo', "table"::oid::text, keys::text, run, note);
COMMENT ON FUNCTION linkgate.undo IS
    'Take back the outcomes, confirmations and retractions that you gave these links under a run '
    'label, and queue their items again. It is refused if one has changed since.';

CREATE OR REPLACE FUNCTION linkgate._identities("table" regclass, keys jsonb)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('review.seating.identities', "table"::oid::text, keys::text);
