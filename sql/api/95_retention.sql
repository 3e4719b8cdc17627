CREATE OR REPLACE FUNCTION linkgate.erase(
    "table" text, record jsonb, note text, dry_run boolean DEFAULT false
) RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._run('retention.erase.erase', "table", record::text, note, dry_run::text);
COMMENT ON FUNCTION linkgate.erase IS
    'Remove a record''s links, with their keys, evidence and notes, from the table, the lineage and '
    'the audit. The record is its id, or an object of the key columns that name it.';

-- Only `linkgate archive` knows that the file exists and passes, so this is not public.
CREATE OR REPLACE FUNCTION linkgate._archive_batch(
    before timestamptz, last_seal bigint, file text, note text, after_id bigint, dry_run boolean
) RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET TimeZone = UTC
RETURN linkgate._run(
    'retention.archive.archive_batch', to_json(before) #>> '{}', last_seal::text, file, note,
    after_id::text, dry_run::text);
