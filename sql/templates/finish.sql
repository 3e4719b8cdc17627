-- The body of a guarded table's finish trigger, which runs after each INSERT or UPDATE and logs
-- what it stored. A name between two @ is filled in for the table: see jobs/deploy/templates.py.
-- It is PL/pgSQL because PL/Python would run each query in a subtransaction, and 64 of those in one
-- transaction slow down every other session.
#variable_conflict use_variable
DECLARE
    run constant record := linkgate._finish(TG_ARGV[0]);
    micros constant bigint := run.micros;
    who constant text := run.who;
    before_evidence constant text := ',' || who || ',"evidence":';
    old_versions bigint[];
    looks bigint;
BEGIN
    IF micros IS NULL THEN
        RETURN NULL;
    END IF;

    IF TG_OP = 'INSERT' THEN
        WITH link AS NOT MATERIALIZED (
            SELECT * FROM new_links AS link
            WHERE CASE
                -- It was let through for its upsert's update, and found no link to update.
                WHEN link.@link_stamp@ IS NULL THEN linkgate._retry(
                    'a link in ' || TG_RELID::regclass || ' was removed during this statement')
                WHEN NOT EXISTS (SELECT FROM linkgate.retractions WHERE link_table = @table@)
                    THEN true
                -- It waited for a retraction's DELETE, and so brought the link back.
                WHEN EXISTS (
                    SELECT FROM linkgate.retractions AS gone
                    WHERE gone.link_table = @table@ AND gone.link_key = @key@ OFFSET 0
                ) THEN linkgate._retry(
                    'a link in ' || TG_RELID::regclass || ' was retracted during this statement')
                ELSE true
            END
        ), @append_applications@;

        IF run.old_snapshot THEN
            PERFORM linkgate._retry('one of these links was retracted after this transaction began')
            FROM (SELECT @key@, row_number() OVER () FROM new_links AS link) AS part (key, place)
            GROUP BY place / 1000
            HAVING linkgate._hidden_fence(@table@, array_agg(key));
        END IF;
        @take_inserted_seats@
    ELSE
        -- Rows pair by position, not by key: a foreign key's action can update one twice.
        old_versions := ARRAY(SELECT coalesce(was.@link_version@, 0) FROM old_links AS was);
        WITH link AS NOT MATERIALIZED (
            SELECT * FROM (SELECT row_number() OVER () AS "linkgate place", * FROM new_links) AS link
            WHERE NOT link.@link_legacy@ AND link.@link_version@ <> old_versions["linkgate place"]
        ), @append_applications@;
        @take_updated_seats@
    END IF;

    IF run.reloaded THEN
        PERFORM linkgate._retry('a factor that this statement used was rolled back')
        FROM (SELECT DISTINCT link.@link_stamp@::text FROM new_links AS link) AS used (stamp)
        WHERE stamp <> '[]' AND NOT EXISTS (
            SELECT FROM linkgate.lineage WHERE id = (stamp::json ->> 0)::bigint OFFSET 0);
    END IF;

    IF EXISTS (SELECT FROM new_links AS link WHERE link.@requires_review@) THEN
        WITH flagged AS (
            SELECT key FROM (
                SELECT @key@, row_number() OVER () FROM new_links AS link
                WHERE link.@requires_review@
            ) AS link (key, place)
            GROUP BY key ORDER BY min(place)
        ), event AS (
            SELECT nextval('linkgate.event_ids'), micros, 'queue', @table@, key,
                   concat(CASE WHEN EXISTS (
                           SELECT FROM linkgate.known_false
                           WHERE link_table = @table@ AND link_key = key OFFSET 0)
                       THEN '{"reason":"failed_outcome","cause":"outcome",'
                       ELSE '{"reason":"flagged","cause":"writer",' END, who, '}')
            FROM flagged
            WHERE NOT EXISTS (
                SELECT FROM linkgate.review_items
                WHERE link_table = @table@ AND link_key = key OFFSET 0)
        ), @append_events@
        INSERT INTO linkgate.review_items SELECT id, @table@, link_key, id FROM appended;
    END IF;
    RETURN NULL;
END
