-- These tables only save calibration from rereading the lineage. Pairs and factors are read from
-- their hashed events, and a replay of the lineage catches any cycle that an edit here has bent.

CREATE TABLE linkgate.calibration_bands (
    scope text NOT NULL,
    band smallint NOT NULL,
    rises json NOT NULL DEFAULT '[]',  -- [time, ten-thousandths] for the last day
    arrivals json NOT NULL DEFAULT '[]',  -- [time, pairs] for the last hour
    frozen_until bigint NOT NULL DEFAULT 0,
    seen bigint[] NOT NULL DEFAULT '{}',  -- the latest outcome events that cycles have read
    fresh bigint[] NOT NULL DEFAULT '{}',
    seen_count integer NOT NULL DEFAULT 0,  -- these two leave out indeterminate outcomes
    fresh_count integer NOT NULL DEFAULT 0,
    last_move bigint,  -- the latest factor event that was not a hold
    PRIMARY KEY (scope, band)
);

CREATE TABLE linkgate.retired_matchers (
    matcher text PRIMARY KEY,
    factors bigint[] NOT NULL  -- by claimed score
);

-- Ids commit out of order, so recorders tell calibration which outcomes are new.
CREATE TABLE linkgate.outcome_inbox (
    event_id bigint PRIMARY KEY,
    -- The rest is for the views, and follows the policy at the time of recording.
    recorded_at timestamptz NOT NULL,
    scope text NOT NULL,
    band smallint NOT NULL,
    counts boolean NOT NULL,
    corrects boolean NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- Recorders of one link queue on its row, and writers never touch it.
CREATE TABLE linkgate.outcome_locks (
    link bytea PRIMARY KEY
);

CREATE TABLE linkgate.bundle_index (
    direction text NOT NULL CONSTRAINT is_a_direction CHECK (direction IN ('export', 'import')),
    site text NOT NULL,
    sequence bigint NOT NULL,
    event_id bigint NOT NULL,
    PRIMARY KEY (direction, site, sequence)
);
