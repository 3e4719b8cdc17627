CREATE OR REPLACE FUNCTION linkgate._become_shard(name text, remainder integer, modulus integer)
RETURNS jsonb LANGUAGE sql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('deploy.policy.become_shard', name, remainder::text, modulus::text);

CREATE OR REPLACE FUNCTION linkgate._wrong_shard() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE 'this link of % belongs on another shard than %',
        coalesce(pg_partition_root(TG_RELID), TG_RELID::regclass), (SELECT name FROM linkgate.shard)
        USING ERRCODE = '23L02',
              HINT = 'Write through the coordinator, or with `linkgate load --shards`.';
END
$$;
