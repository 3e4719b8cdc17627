CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON linkgate.seals
    FOR EACH STATEMENT EXECUTE FUNCTION linkgate._refuse_rewriting_history();
ALTER TABLE linkgate.seals ENABLE ALWAYS TRIGGER append_only;

CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON linkgate.tree_nodes
    FOR EACH STATEMENT EXECUTE FUNCTION linkgate._refuse_rewriting_history();
ALTER TABLE linkgate.tree_nodes ENABLE ALWAYS TRIGGER append_only;

CREATE OR REPLACE VIEW linkgate.sealed_events AS
SELECT seals.number AS seal,
       seals.first_leaf + leaf.place - 1 AS leaf_index,
       leaf.event_id,
       seals.sealed_at
FROM linkgate.seals,
     unnest(ARRAY(
         SELECT generate_series(lower(run), upper(run) - 1) FROM unnest(seals.event_ids) AS run
     )) WITH ORDINALITY AS leaf (event_id, place);
COMMENT ON VIEW linkgate.sealed_events IS
    'Every sealed event with its place in the tree. Filter by seal; for one event use seal_of().';

CREATE OR REPLACE FUNCTION linkgate.seal_of(event_id bigint)
RETURNS TABLE (seal bigint, leaf_index bigint, sealed_at timestamptz)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET jit = off AS $$
    SELECT number,
           first_leaf + (
               SELECT sum(least(upper(run), event_id) - lower(run))::bigint
               FROM unnest(event_ids) AS run WHERE lower(run) <= event_id),
           seals.sealed_at
    FROM linkgate.seals
    WHERE event_ids @> event_id
$$;
COMMENT ON FUNCTION linkgate.seal_of IS
    'The seal that covers an event, and the event''s place in the tree. No row until it is sealed.';

-- Plans are cached while the tables may still be tiny, so they are held to the indexes.
CREATE OR REPLACE FUNCTION linkgate.seal(max_events bigint DEFAULT NULL) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET jit = off
RETURN linkgate._run('sealing.seal', max_events::text);
COMMENT ON FUNCTION linkgate.seal IS
    'Append committed events to the Merkle tree: all of them, or about max_events.';

CREATE OR REPLACE PROCEDURE linkgate.tick()
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s'
AS $$
BEGIN
    BEGIN
        PERFORM linkgate._run('calibration.cycles.calibrate');
    EXCEPTION WHEN OTHERS OR query_canceled THEN
        RAISE WARNING 'linkgate did not calibrate: %', SQLERRM
            USING ERRCODE = SQLSTATE, HINT = 'Sealing goes on, and the next tick tries again.';
    END;
    BEGIN
        PERFORM linkgate.seal();
    EXCEPTION WHEN lock_not_available THEN
        RAISE WARNING 'linkgate did not seal: %', SQLERRM
            USING ERRCODE = SQLSTATE, HINT = 'Another sealer may be at work. The next tick retries.';
    END;
END
$$;
COMMENT ON PROCEDURE linkgate.tick IS
    'Calibrate, then seal. For a scheduler such as pg_cron, in place of the worker.';
