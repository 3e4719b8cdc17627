CREATE OR REPLACE FUNCTION linkgate.rekey_many(
    "table" regclass, "column" text, merges jsonb, note text, dataset text DEFAULT NULL
) RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._run('review.rekey.rekey', "table"::oid::text, "column", merges::text, note, dataset);
COMMENT ON FUNCTION linkgate.rekey_many IS
    'linkgate.rekey for a JSON object of old ids and their new ones.';

CREATE OR REPLACE FUNCTION linkgate.rekey(
    "table" regclass, "column" text, old_id text, new_id text, note text, dataset text DEFAULT NULL
) RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN linkgate.rekey_many(
    "table", "column", jsonb_build_object(coalesce(old_id, ''), new_id), note, dataset);
COMMENT ON FUNCTION linkgate.rekey IS
    'Move every link that has old_id in this key column to new_id, with its score, hold, outcomes '
    'and retraction. Collisions and new rivals go to review. Returns what became of each link.';
