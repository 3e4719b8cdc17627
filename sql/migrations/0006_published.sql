-- Like the other side tables, these are indexes into the lineage.

CREATE TABLE linkgate.known_false (
    link_table text NOT NULL,
    link_key jsonb NOT NULL,
    event_id bigint NOT NULL,  -- the failure
    PRIMARY KEY (link_table, link_key)
);

-- A seat is a record's place for its one link. Whoever publishes a link locks its seats here.
CREATE TABLE linkgate.seats (
    link_table text COLLATE "C" NOT NULL,
    seat text COLLATE "C" NOT NULL,
    waiting jsonb,  -- the speculative claim that stands on it
    CONSTRAINT one_taker_at_a_time PRIMARY KEY (link_table, seat)
);

-- What a reconcile has yet to do. It plans afresh each time, so this can be emptied.
CREATE TABLE linkgate.reconcile_steps (
    link_table text NOT NULL,
    place bigint NOT NULL,
    link_key jsonb NOT NULL,
    last_event bigint NOT NULL,  -- the link's, when the step was planned
    rival jsonb,
    PRIMARY KEY (link_table, place)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- As linkgate.fences, for retracted links. A hash takes a third of the room of a name and a key.
CREATE TABLE linkgate.link_fences (
    hash bigint PRIMARY KEY
);

-- True where something of the user's had the name <table>_entities, so that the gate made no view.
ALTER TABLE linkgate.guarded_tables ADD COLUMN entities_name_taken boolean NOT NULL DEFAULT false;
