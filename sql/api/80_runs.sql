CREATE OR REPLACE FUNCTION linkgate.run_decisions(run text, since timestamptz DEFAULT NULL)
RETURNS TABLE (
    event_id bigint, at timestamptz, link_table text, link_key jsonb, status text, held boolean,
    reason text, matcher text, claimed_score bigint, score integer, tier text
) LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH caller AS MATERIALIZED (
        SELECT name, has_table_privilege(name, 'linkgate.decisions', 'SELECT') AS sees_all
        FROM coalesce(nullif(current_setting('role'), 'none'), session_user::text) AS name
    )
    SELECT event_id, at, link_table, link_key, status, held, reason, matcher, claimed_score, score,
           tier
    FROM linkgate.decisions AS decision, caller
    WHERE decision.run = left(run_decisions.run, 200) AND at >= coalesce(since, '-infinity')
      AND (sees_all OR db_role = caller.name)
$$;
COMMENT ON FUNCTION linkgate.run_decisions IS
    'The decisions made under SET linkgate.run = label: the calling role''s own, or everyone''s if it '
    'may read linkgate.decisions. A passing claim that is repeated unchanged leaves none.';

CREATE OR REPLACE FUNCTION linkgate.run_summary(run text, since timestamptz DEFAULT NULL)
RETURNS TABLE (link_table text, status text, held boolean, reason text, decisions bigint)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT link_table, status, held, reason, count(*) FROM linkgate.run_decisions(run, since)
    GROUP BY 1, 2, 3, 4 ORDER BY 1, 2 DESC, 3, 5 DESC, 4
$$;
COMMENT ON FUNCTION linkgate.run_summary IS 'Counts run_decisions by table and reason.';
