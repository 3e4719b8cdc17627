-- A reconcile calibrates first, in transactions of its own, as that holds up every deploy.
CREATE OR REPLACE FUNCTION linkgate._calibrate_to_reconcile() RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('calibration.cycles.calibrate_part');

CREATE OR REPLACE FUNCTION linkgate.plan_reconcile(
    "table" regclass, keep boolean DEFAULT false, progress boolean DEFAULT false
) RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._run('review.reconcile.plan', "table"::oid::text, keep::text, progress::text);
COMMENT ON FUNCTION linkgate.plan_reconcile IS
    'What reconciling would change under today''s factors: published, steps, and changes (change, '
    'why, links, example). With keep, the steps are kept for reconcile_batch. With progress, an '
    'INFO message follows each page of links, with their number as its detail.';

CREATE OR REPLACE FUNCTION linkgate.reconcile_batch(
    "table" regclass, note text, batch_size integer DEFAULT 1000
) RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._run('review.reconcile.batch', "table"::oid::text, note, batch_size::text);
COMMENT ON FUNCTION linkgate.reconcile_batch IS
    'Take the next kept steps. Returns done, changes, refused (by the table''s own constraints) and '
    'overtaken (links that changed after the plan, so plan again).';

CREATE OR REPLACE FUNCTION linkgate.reconcile_page(
    "table" regclass, note text, batch_size integer DEFAULT 1000, after text DEFAULT NULL,
    part integer DEFAULT 1, parts integer DEFAULT 1
) RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._run(
    'review.reconcile.page', "table"::oid::text, note, batch_size::text, after, part::text, parts::text);
COMMENT ON FUNCTION linkgate.reconcile_page IS
    'Reconcile the next links of a table that has no rivals, and so needs no plan. Returns links, '
    'published (before), changes, refused, overtaken, and next: pass it as after, until it is null. '
    'Several sessions share the table if each takes one part, from 1 to parts, with one batch_size.';

CREATE OR REPLACE FUNCTION linkgate.reconcile_links("table" regclass, keys jsonb, note text)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._run('review.reconcile.some', "table"::oid::text, keys::text, note);
COMMENT ON FUNCTION linkgate.reconcile_links IS
    'Reconcile only these links, with each other and their standing rivals, in one step.';

CREATE OR REPLACE FUNCTION linkgate.queue_entity_conflicts("table" regclass)
RETURNS integer LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
RETURN linkgate._run('entities.conflicts.queue', "table"::oid::text)::integer;
COMMENT ON FUNCTION linkgate.queue_entity_conflicts IS
    'The last step of a reconcile: queue the weakest link of each entity in conflict, once.';
