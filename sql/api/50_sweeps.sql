CREATE OR REPLACE FUNCTION linkgate.adopt_batch(
    "table" regclass, after jsonb DEFAULT NULL, batch_size integer DEFAULT 1000,
    dry_run boolean DEFAULT false, keys jsonb DEFAULT NULL
) RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._run(
    'review.sweeps.adopt', "table"::oid::text, after::text, batch_size::text, dry_run::text, keys::text);
COMMENT ON FUNCTION linkgate.adopt_batch IS
    'Judge the next rows that a table had before it was guarded. Returns counts, next (the after '
    'of the next call, null at the end) and busy (rows that a writer had locked: pass them as keys).';

CREATE OR REPLACE FUNCTION linkgate.finish_adoption("table" regclass) RETURNS boolean
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('review.sweeps.finish_adoption', "table"::oid::text)::boolean;
COMMENT ON FUNCTION linkgate.finish_adoption IS
    'Whether every row has been judged. The first time that it is so, the lineage records it.';

CREATE OR REPLACE FUNCTION linkgate.rescore_batch(
    "table" regclass, matcher text DEFAULT NULL, after jsonb DEFAULT NULL,
    batch_size integer DEFAULT 1000, dry_run boolean DEFAULT false, keys jsonb DEFAULT NULL
) RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._run(
    'review.sweeps.rescore', "table"::oid::text, matcher, after::text, batch_size::text, dry_run::text,
    keys::text);
COMMENT ON FUNCTION linkgate.rescore_batch IS
    'Judge the next stored links under today''s policy and factors. Returns what adopt_batch does.';
