-- Part of finish.sql where links can be rivals. Inserting a seat waits for any other transaction
-- that is taking it, so where one was there already, a second look sees every rival that counts.
WITH link AS NOT MATERIALIZED (@links@), taken AS (
            INSERT INTO linkgate.seats (link_table, seat)
            SELECT DISTINCT @table@, unnest(ARRAY[@seats@]) COLLATE "C" FROM link ORDER BY 2
            ON CONFLICT ON CONSTRAINT one_taker_at_a_time DO UPDATE SET waiting = NULL
            RETURNING CASE WHEN xmax <> 0 THEN seat END AS seat
        ), contested AS (
            SELECT key, row_number() OVER () AS place FROM (
                SELECT @key@ AS key, unnest(ARRAY[@seats@]) COLLATE "C" AS seat FROM link
            ) AS wanted JOIN taken USING (seat)
            WHERE EXISTS (SELECT FROM taken WHERE seat IS NOT NULL) GROUP BY key
        )
        SELECT count(linkgate._run('review.seating.require_alone', @table@, keys::text)) INTO looks
        FROM (SELECT jsonb_agg(key) AS keys FROM contested GROUP BY place / 1000) AS part;
