-- Open items only. What became of the others is in the lineage.
CREATE TABLE linkgate.review_items (
    id bigint PRIMARY KEY,  -- the event that opened it
    link_table text NOT NULL,
    link_key jsonb NOT NULL,
    latest_event bigint NOT NULL,  -- the event that holds the reason and the latest proposal
    CONSTRAINT one_open_item_per_link UNIQUE (link_table, link_key)
);

CREATE TABLE linkgate.retractions (
    link_table text NOT NULL,
    link_key jsonb NOT NULL,
    event_id bigint NOT NULL,
    PRIMARY KEY (link_table, link_key)
);
