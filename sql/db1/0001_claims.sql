-- What the worker creates in a separate DB1 database. It needs no extension and no superuser.
CREATE SCHEMA IF NOT EXISTS linkgate_db1;

CREATE TABLE linkgate_db1.sources (
    name text PRIMARY KEY,
    last_seal bigint NOT NULL DEFAULT 0,
    last_seal_hash bytea,
    delivered_at timestamptz
);
COMMENT ON TABLE linkgate_db1.sources IS
    'Each database that delivers here, and how far. It moves in one transaction with the claims.';

CREATE TABLE linkgate_db1.claims (
    event_hash bytea PRIMARY KEY,  -- unlike an id, never used again after a failover or restore
    source text NOT NULL,
    event_id bigint NOT NULL,
    link_table text NOT NULL,
    link_key jsonb NOT NULL,
    reason text NOT NULL,
    matcher text,
    context text,
    match_method text NOT NULL,
    claimed_score integer NOT NULL,
    claimed_tier text NOT NULL,
    confidence_score integer NOT NULL,
    confidence_tier text NOT NULL,
    evidence_level text NOT NULL,
    evidence jsonb NOT NULL,
    attempted json,
    staged_at timestamptz NOT NULL,
    resolved_by bigint,
    resolved_at timestamptz,
    requires_review boolean GENERATED ALWAYS AS (resolved_by IS NULL) STORED
);
COMMENT ON TABLE linkgate_db1.claims IS
    'Every staged claim, once. resolved_by is the event with which its link later passed.';
-- A hash index takes a key of any size.
CREATE INDEX claims_by_link ON linkgate_db1.claims USING hash (link_key);

CREATE VIEW linkgate_db1.links AS
SELECT * FROM linkgate_db1.claims AS claim
WHERE requires_review AND NOT EXISTS (
    SELECT FROM linkgate_db1.claims AS later
    WHERE later.link_key = claim.link_key AND later.link_table = claim.link_table
      AND later.source = claim.source AND later.event_id > claim.event_id);
COMMENT ON VIEW linkgate_db1.links IS
    'The latest staged claim on each link that has not passed since.';
