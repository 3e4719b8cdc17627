CREATE OR REPLACE FUNCTION linkgate.open_draw(
    "table" regclass, size integer DEFAULT NULL, tier text DEFAULT NULL, nonce text DEFAULT NULL,
    confidence numeric DEFAULT 0.95, target numeric DEFAULT NULL, assume numeric DEFAULT NULL
) RETURNS bigint LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run(
    'certificates.draws.open_draw', "table"::oid::text, size::text, tier, nonce, confidence::text,
    target::text, assume::text)::bigint;
COMMENT ON FUNCTION linkgate.open_draw IS
    'Seal, fix the set of published links, and return the id of a new certificate. Give a size, or '
    'a target precision. Commit, and then call take_sample.';

CREATE OR REPLACE FUNCTION linkgate.take_sample(certificate bigint) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('certificates.draws.take_sample', certificate::text)::bigint;
COMMENT ON FUNCTION linkgate.take_sample IS
    'Record the sample of a committed draw, and return its size. Every call gives the same sample.';

CREATE OR REPLACE FUNCTION linkgate._certificate(id bigint) RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._run('certificates.results.certificate', id::text);

CREATE OR REPLACE VIEW linkgate.certificates AS
SELECT draw.id, coalesce((TABLE linkgate._renamed) ->> draw.link_table, draw.link_table) AS link_table,
       draw.tier, draw.at AS drawn_at, result.*
FROM (
         SELECT id, link_table, at, body ->> 'tier' AS tier FROM linkgate.lineage
         WHERE kind = 'draw' OFFSET 0
     ) AS draw,
     jsonb_to_record(linkgate._certificate(draw.id)) AS result (
         number integer, state text, links bigint, sampled integer, "false" integer,
         unanswered integer, confidence float8, at_most_false bigint, "precision" float8,
         unlabelled integer, labelled_before integer, corrected integer, target float8,
         assumed float8, nonce text, tree_size bigint, root text, db_role text, sentence text);
COMMENT ON VIEW linkgate.certificates IS
    'Every draw, finished or not, with the bound that its sample''s outcomes give today.';

CREATE OR REPLACE FUNCTION linkgate.certificate_sample(certificate bigint)
RETURNS TABLE (
    place integer, link_key jsonb, outcome text, event_id bigint, claimed_by text,
    claimed_score integer, score integer, tier text, evidence jsonb
) LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT place::integer, CASE WHEN kind <> 'erased' THEN key::jsonb END, outcome, event_id, claim.*
    FROM ROWS FROM (
        jsonb_to_recordset(linkgate._run('certificates.results.sample', certificate::text))
            AS (event_id bigint, key text, outcome text)
    ) WITH ORDINALITY AS drawn (event_id, key, outcome, place),
    LATERAL (SELECT kind, body FROM linkgate.lineage WHERE id = event_id OFFSET 0) AS event,
    json_to_record(body) AS claim (
        matcher text, claimed_score integer, score integer, tier text, evidence jsonb)
    ORDER BY place
$$;
COMMENT ON FUNCTION linkgate.certificate_sample IS
    'A certificate''s sampled links in the order drawn, each with the outcome that counts and the '
    'claim that was published. An erased link has no key.';

CREATE OR REPLACE FUNCTION linkgate.moved_since(certificate bigint)
RETURNS TABLE (
    added bigint, removed bigint, links bigint, at_most_false bigint, "precision" float8,
    sentence text
) LANGUAGE sql STABLE ROWS 1 SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
    SELECT * FROM jsonb_to_record(linkgate._run('certificates.results.movement', certificate::text))
        AS moved (added bigint, removed bigint, links bigint, at_most_false bigint,
                  "precision" float8, sentence text)
$$;
COMMENT ON FUNCTION linkgate.moved_since IS
    'The links published and unpublished since a certificate''s draw, and what its bound still says '
    'of today''s links if every added one is false.';
