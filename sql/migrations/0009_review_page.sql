-- Working notes of the review page. Neither is part of the record, and both are safe to empty.

CREATE TABLE linkgate.reservations (
    subject text PRIMARY KEY,
    holder text NOT NULL,
    until timestamptz NOT NULL
);

-- linkgate.spot_check leaves out what has been labelled, so it never draws the same sample twice.
CREATE TABLE linkgate.spot_checks (
    id bigint PRIMARY KEY,  -- from the events' sequence, so its answers have higher ids
    drawn_at timestamptz NOT NULL,
    claims bigint[] NOT NULL  -- their events
);
