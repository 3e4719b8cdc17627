CREATE TABLE linkgate.guarded_tables (
    name text PRIMARY KEY,
    -- Link events before this one belong to an earlier time under guard.
    guard_event bigint NOT NULL,
    detached boolean NOT NULL DEFAULT false,
    type_facts text[] NOT NULL DEFAULT '{}'  -- such as enum labels, which must not go
);

-- What the latest install left, read back from the catalogue. Its event has this table's digest.
CREATE TABLE linkgate.manifest (
    object text PRIMARY KEY,
    aspects jsonb NOT NULL
);

-- Empty, unless this database is a shard.
CREATE TABLE linkgate.shard (
    name text NOT NULL,
    remainder integer NOT NULL,
    modulus integer NOT NULL,
    only_row boolean PRIMARY KEY DEFAULT true CONSTRAINT there_is_one_row CHECK (only_row),
    CONSTRAINT remainder_is_below_modulus CHECK (remainder BETWEEN 0 AND modulus - 1)
);
COMMENT ON TABLE linkgate.shard IS
    'On a shard, its name and the hash partition of the keys that it takes.';
