-- Part of finish.sql where links can be rivals. Inserting a seat waits for any other transaction
-- that is taking it, so where one was there already, a second look sees every rival that counts.
WITH wanted AS MATERIALIZED (
        SELECT @key@ AS key, unnest(ARRAY[@seats@]) COLLATE "C" AS seat FROM @links@
    ), taken AS (
        INSERT INTO linkgate.seats (link_table, seat)
        SELECT DISTINCT @table@, seat FROM wanted ORDER BY seat
        ON CONFLICT ON CONSTRAINT one_taker_at_a_time DO UPDATE SET waiting = NULL
        RETURNING seat, xmax <> 0 AS was_there
    ), contested AS (
        SELECT key, row_number() OVER () AS place
        FROM wanted JOIN taken USING (seat) WHERE was_there GROUP BY key
    )
    SELECT count(linkgate._run('review.seating.require_alone', @table@, keys::text)) INTO looks
    FROM (SELECT jsonb_agg(key) AS keys FROM contested GROUP BY place / 1000) AS part;
