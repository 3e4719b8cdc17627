-- What a writer may ask about its own table and matcher. These run with the caller's rights, and
-- borrow the gate's only to read that matcher's own record.

CREATE OR REPLACE FUNCTION linkgate.assess_as(
    matcher text, evidence jsonb, stakes text DEFAULT NULL, claimed_score integer DEFAULT NULL
) RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN linkgate._answer(linkgate._call_as_client(
    'assess_as', ARRAY[matcher, evidence::text, stakes, claimed_score::text]));
COMMENT ON FUNCTION linkgate.assess_as IS
    'linkgate.assess with this matcher''s own unsourced level and, unless given, its stakes.';

CREATE OR REPLACE FUNCTION linkgate.find_links(
    "table" regclass, record text, dataset text DEFAULT NULL
) RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._answer(linkgate._call_as_client(
    'find_links', ARRAY["table"::oid::text, record, dataset]));
COMMENT ON FUNCTION linkgate.find_links IS
    'A record''s published links and its entity, for those who may insert into the table and read it.';

CREATE OR REPLACE FUNCTION linkgate.explain_own("table" regclass, key jsonb, matcher text)
RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._answer(linkgate._call_as_client(
    'explain_own', ARRAY["table"::oid::text, key::text, matcher]));
COMMENT ON FUNCTION linkgate.explain_own IS
    'For a writer: a link''s state, the link if it is published, and the calling role''s latest '
    'claim on it under this matcher''s name.';

CREATE OR REPLACE FUNCTION linkgate.own_calibration(
    "table" regclass, matcher text, context text DEFAULT NULL
) RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._answer(linkgate._call_as_client(
    'own_calibration', ARRAY["table"::oid::text, matcher, context]));
COMMENT ON FUNCTION linkgate.own_calibration IS
    'For a writer who may claim as this matcher: how often it has been right in this table in each '
    'band of scores, and the factor that each band gets.';
