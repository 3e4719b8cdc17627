-- These run with the caller's rights. The table's own triggers expect the caller's search_path, and
-- the default of `trigger_path` reads it before the function pins its own.

CREATE OR REPLACE FUNCTION linkgate.submit(
    "table" regclass, link jsonb, trigger_path text DEFAULT current_setting('search_path')
) RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN linkgate._answer(linkgate._call_as_client(
    'submit', ARRAY[trigger_path, "table"::oid::text, link::text]));
COMMENT ON FUNCTION linkgate.submit IS
    'Upsert one link and return its report. A block never raises. trigger_path is the '
    'search_path of the table''s own triggers.';

CREATE OR REPLACE FUNCTION linkgate.submit_many(
    "table" regclass, links jsonb, trigger_path text DEFAULT current_setting('search_path')
) RETURNS SETOF jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT jsonb_array_elements(linkgate._answer(linkgate._call_as_client(
        'submit_many', ARRAY[trigger_path, "table"::oid::text, links::text])));
END;
COMMENT ON FUNCTION linkgate.submit_many IS
    'Upsert a JSON array of links and return a report for each, in order.';

CREATE OR REPLACE FUNCTION linkgate.submit_staged(
    "table" regclass, staging regclass, trigger_path text DEFAULT current_setting('search_path')
) RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN linkgate._answer(linkgate._call_as_client(
    'submit_staged', ARRAY[trigger_path, "table"::oid::text, staging::oid::text]));
COMMENT ON FUNCTION linkgate.submit_staged IS
    'Upsert every row of a staging table, which has some of the table''s columns and a unique '
    'bigint linkgate_line. Returns passed (a count), flags (counts) and refused (line and report). '
    'A row that the table itself refuses stops no other. An optional linkgate_absent text[] names '
    'the columns that a row leaves out. An optional linkgate_beside text[] names the matchers '
    'that claim the same link in this load: a claim that has met theirs before is not judged again, '
    'and counts as unchanged. Stage some thousands of rows at a time.';

CREATE OR REPLACE FUNCTION linkgate.check_staged("table" regclass, staging regclass) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._answer(linkgate._call_as_client(
    'check_staged', ARRAY["table"::oid::text, staging::oid::text]));
COMMENT ON FUNCTION linkgate.check_staged IS
    'What the gate would answer to submit_staged, had the earlier calls of this transaction been '
    'real. Writes only to a temporary table, and does not try the table''s own constraints.';

CREATE OR REPLACE FUNCTION linkgate.describe("table" regclass) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN linkgate._answer(linkgate._call_as_client('describe', ARRAY["table"::oid::text]));
COMMENT ON FUNCTION linkgate.describe IS
    'A guarded table''s name, key and the column of each field, for those who may insert into it.';

CREATE OR REPLACE FUNCTION linkgate.ranks("table" regclass, matcher text, context text) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN linkgate._answer(linkgate._call_as_client('ranks', ARRAY["table"::oid::text, matcher, context]));
COMMENT ON FUNCTION linkgate.ranks IS
    'For each claimed score from 0 to 100, the highest calibrated score up to it. A loader that '
    'sends claims by this, then by claimed score, weight and key, sends the strongest first.';

CREATE OR REPLACE FUNCTION linkgate.withdraw(
    "table" regclass, matcher text, claimed regclass, dry_run boolean DEFAULT false
) RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._answer(linkgate._call_as_client(
    'withdraw', ARRAY["table"::oid::text, matcher, claimed::oid::text, dry_run::text]));
COMMENT ON FUNCTION linkgate.withdraw IS
    'Withdraw the matcher''s claims on all links but those in claimed, a table with the key''s '
    'columns and an index on them. Returns withdrawn, and queued: the stored links among them.';

CREATE OR REPLACE FUNCTION linkgate.check("table" regclass, link jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN linkgate._answer(linkgate._call_as_client('check', ARRAY["table"::oid::text, link::text]));
COMMENT ON FUNCTION linkgate.check IS 'The report that submit would give. Writes nothing.';

CREATE OR REPLACE FUNCTION linkgate.assess(
    evidence jsonb, stakes text DEFAULT 'moderate', claimed_score integer DEFAULT NULL
) RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN linkgate._answer(linkgate._call_as_client(
    'assess', ARRAY[evidence::text, stakes, claimed_score::text]));
COMMENT ON FUNCTION linkgate.assess IS
    'How far the evidence can be trusted: its level, the action at these stakes, a wording fit to '
    'show a person, and any traps.';
