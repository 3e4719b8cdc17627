-- A seal appends its events to the tree in the order of their ids.
CREATE TABLE linkgate.seals (
    number bigint PRIMARY KEY,
    sealed_at timestamptz NOT NULL,
    first_leaf bigint NOT NULL,
    tree_size bigint NOT NULL CONSTRAINT one_root_per_size UNIQUE,
    event_ids int8multirange NOT NULL,
    root bytea NOT NULL,
    previous bytea NOT NULL,
    hash bytea NOT NULL,
    CONSTRAINT a_seal_adds_leaves CHECK (tree_size > first_leaf)
);
COMMENT ON TABLE linkgate.seals IS
    'The append-only chain of seals, each with the root of the Merkle tree after its events.';
CREATE INDEX seals_by_event ON linkgate.seals USING gist (event_ids);

-- Complete subtrees of 256 leaves or more, for proofs.
CREATE TABLE linkgate.tree_nodes (
    level smallint NOT NULL,
    position bigint NOT NULL,
    hash bytea NOT NULL,
    PRIMARY KEY (level, position)
);
