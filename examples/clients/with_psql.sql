-- psql "$LINKGATE_DSN" -X -q -f with_psql.sql
\set ON_ERROR_STOP on
\set evidence '[{"signal_name": "full_name", "weight": 0.7}, {"signal_name": "birth_year", "weight": 0.3}]'
SELECT 'demo:' || gen_random_uuid() AS source \gset

PREPARE claim (text, integer, text) AS
INSERT INTO db2.entity_links AS link (
    source_id, target_id, confidence_score, confidence_tier, evidence, match_method,
    last_reviewed, requires_review)
VALUES (:'source', $1, $2, $3, :'evidence', 'fuzzy', now(), false)
ON CONFLICT (source_id, target_id) DO UPDATE SET
    confidence_score = EXCLUDED.confidence_score, confidence_tier = EXCLUDED.confidence_tier,
    evidence = EXCLUDED.evidence, match_method = EXCLUDED.match_method,
    last_reviewed = EXCLUDED.last_reviewed
RETURNING confidence_score, confidence_tier, requires_review;

-- A pass returns the row, which holds the verdict and not the claim.
EXECUTE claim('good', 90, 'VERIFIED') \gset
\echo pass: stored as :confidence_score :confidence_tier

-- A block returns no row, and a WARNING whose DETAIL is the report.
BEGIN;
EXECUTE claim('doubtful', 30, 'SPECULATIVE');
\echo block: :ROW_COUNT rows written
ROLLBACK;

-- A hold warns too. It returns the stored row, now flagged.
EXECUTE claim('good', 60, 'PROBABLE') \gset
\echo hold: still :confidence_score, requires_review :requires_review

SELECT string_agg(block_reason, ', ') AS reasons FROM linkgate.confidence_audit
WHERE record_id = jsonb_build_object('source_id', :'source', 'target_id', 'doubtful') \gset
\echo audit after rollback: :reasons
