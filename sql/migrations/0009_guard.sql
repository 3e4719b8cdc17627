ALTER TABLE linkgate.guarded_tables
    ADD COLUMN detached boolean NOT NULL DEFAULT false,
    ADD COLUMN type_facts text[] NOT NULL DEFAULT '{}';  -- such as enum labels, which must not go

-- What the latest install left, read back from the catalogue. Its event has this table's digest.
CREATE TABLE linkgate.manifest (
    object text PRIMARY KEY,
    aspects jsonb NOT NULL
);
