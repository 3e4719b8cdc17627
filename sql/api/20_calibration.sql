-- The lineage may have grown a thousandfold since a backend planned its lookups, hence the settings.

CREATE OR REPLACE FUNCTION linkgate.record_outcome(
    "table" regclass, key jsonb, outcome text, at timestamptz DEFAULT NULL
) RETURNS jsonb LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
RETURN linkgate._run(
    'calibration.outcomes.record_outcome', "table"::oid::text, key::text, outcome, to_jsonb(at) #>> '{}');
COMMENT ON FUNCTION linkgate.record_outcome IS
    'Pair an outcome with each matcher''s latest valid claim on a link, or its claim at a time. '
    'Returns status (recorded, corrected, unchanged or no_claim), outcome and events.';

CREATE OR REPLACE FUNCTION linkgate.record_outcomes("table" regclass, outcomes jsonb)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
RETURN linkgate._run('calibration.outcomes.record_outcomes', "table"::oid::text, outcomes::text);
COMMENT ON FUNCTION linkgate.record_outcomes IS
    'Record an array of {"key": {...}, "outcome": word}, each optionally with "at" (an ISO '
    'time) and "matcher" (to pair only its claim). An item of an '
    'admission trial adds "trial": {"matcher", "claimed_score", optional "context"} and needs no '
    'claim; a batch with one ends by calibrating. Returns an array in the same order: what '
    'record_outcome returns, or status "invalid" with error and hint. A bad item stops no other, '
    'and a batch can be sent again. Send a few thousand items to a transaction.';

CREATE OR REPLACE FUNCTION linkgate.decide_outcomes("table" regclass, outcomes jsonb, note text)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
RETURN linkgate._run('calibration.outcomes.decide_outcomes', "table"::oid::text, outcomes::text, note);
COMMENT ON FUNCTION linkgate.decide_outcomes IS
    'As record_outcomes, and then confirm each success and retract each failure. Those results gain '
    'decision: confirmed, retracted, unchanged, or refused with error and hint.';

CREATE OR REPLACE FUNCTION linkgate.calibrate() RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('calibration.cycles.calibrate');
COMMENT ON FUNCTION linkgate.calibrate IS
    'Admit new outcomes and run every cycle that is due. Returns admitted, cycles and anomalies.';

CREATE OR REPLACE FUNCTION linkgate._factor_report(matcher text) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('calibration.factor_report.report', matcher);

CREATE OR REPLACE FUNCTION linkgate.cut_bundle(site text) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('calibration.federation.cut_bundle', site)::bigint;
COMMENT ON FUNCTION linkgate.cut_bundle IS
    'Calibrate, put the pairs that no bundle holds into the site''s next, and return its sequence '
    'number. Null where there are none.';

CREATE OR REPLACE FUNCTION linkgate.bundle_payload(site text, sequence bigint) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('calibration.federation.bundle_payload', site, sequence::text);
COMMENT ON FUNCTION linkgate.bundle_payload IS 'The contents of a cut bundle, for a client to sign.';

CREATE OR REPLACE FUNCTION linkgate.import_bundle(bundle text) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
RETURN linkgate._run('calibration.federation.import_bundle', bundle);
COMMENT ON FUNCTION linkgate.import_bundle IS
    'Check a bundle''s signature and sequence, and record its pairs. Otherwise raise LG011.';
