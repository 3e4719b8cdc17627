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
