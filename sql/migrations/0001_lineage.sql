CREATE SEQUENCE linkgate.event_ids;

CREATE TABLE linkgate.lineage (
    id bigint PRIMARY KEY,
    at timestamptz NOT NULL,
    kind text NOT NULL,
    link_table text,
    link_key jsonb,
    body json NOT NULL,  -- json, not jsonb, keeps the very text that was hashed
    hash bytea NOT NULL
);
COMMENT ON TABLE linkgate.lineage IS
    'The append-only log of decisions, reviews, outcomes, factors and policies.';
-- A hash index takes a key of any size, and a blocked write may carry one.
CREATE INDEX lineage_by_link ON linkgate.lineage USING hash (link_key) WITH (fillfactor = 100);
CREATE INDEX lineage_by_kind ON linkgate.lineage (kind, id) WHERE kind <> 'application';

-- Ids commit out of order, so writers tell the sealer which ones are new.
CREATE TABLE linkgate.unsealed (
    first_id bigint PRIMARY KEY,
    ids bigint[] NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
ALTER TABLE linkgate.unsealed ALTER ids SET STORAGE EXTERNAL;  -- gone too soon to be worth packing

CREATE TABLE linkgate.confidence_audit (
    id bigint PRIMARY KEY,
    "timestamp" timestamptz NOT NULL,
    link_table text NOT NULL,
    record_id jsonb NOT NULL,
    attempted_score bigint,
    block_reason text NOT NULL,
    db_role text NOT NULL,
    policy_version integer NOT NULL,
    report json NOT NULL,
    attempted json NOT NULL
);
COMMENT ON TABLE linkgate.confidence_audit IS
    'One row for each blocked or held write. Its id is that of its lineage event.';

CREATE TABLE linkgate.settings (
    only_row boolean PRIMARY KEY DEFAULT true CONSTRAINT there_is_one_row CHECK (only_row),
    -- The latest event that changed how the gate judges. Backends cache under it.
    epoch bigint NOT NULL DEFAULT 0,
    audit_role name,
    audit_proven_on bigint,  -- the system identifier of the cluster where durable audit worked
    audit_problem text
);
INSERT INTO linkgate.settings DEFAULT VALUES;

-- The latest factor event of each scope and band in force. The factors stay in the lineage.
CREATE TABLE linkgate.factor_heads (
    scope text NOT NULL,
    band smallint NOT NULL,
    event_id bigint NOT NULL,
    PRIMARY KEY (scope, band)
);

-- Row locks, because any client could take an advisory lock and stall the gate.
CREATE TABLE linkgate.locks (
    name text PRIMARY KEY,
    taken_at timestamptz NOT NULL
);

-- Never read: colliding with one of these tells a writer that its snapshot is out of date.
CREATE TABLE linkgate.fences (
    name text NOT NULL,
    link_key jsonb NOT NULL DEFAULT 'null',
    PRIMARY KEY (name, link_key)
);
