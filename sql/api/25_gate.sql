-- The trigger functions. Nobody may execute them, or a user could attach one to a table of their
-- own and forge events.

CREATE OR REPLACE FUNCTION linkgate._begin() RETURNS trigger
LANGUAGE plpython3u SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $python$
@entry@.gate.begin(TD)
$python$;

-- Timestamps reach Python as text, in whatever DateStyle is in force. This runs as the writer,
-- because PostgreSQL checks the row that it returns against the domains of the table's owner.
CREATE OR REPLACE FUNCTION linkgate._judge() RETURNS trigger
LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp SET DateStyle = ISO AS $python$
return @entry@.gate.judge(TD)
$python$;

-- Fires only where _judge left a reply in the stamp: an error to raise, or the flags of a hold.
-- A hold must keep every stored value, and a round trip through Python would change some.
CREATE OR REPLACE FUNCTION linkgate._settle() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reply text;
BEGIN
    EXECUTE 'SELECT ($1).' || TG_ARGV[0] INTO reply USING NEW;
    RETURN jsonb_populate_record(OLD, linkgate._answer(reply::jsonb));
END
$$;

-- Closes the statement, and tells the table's own finish trigger what only Python knows.
CREATE OR REPLACE FUNCTION linkgate._finish(
    link_table text,
    OUT micros bigint, OUT who text, OUT old_snapshot boolean, OUT reloaded boolean
) LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp AS $python$
return @entry@.gate.finish(link_table)
$python$;

-- For the audit connection, which commits its rows without waiting. A commit waits for the disk and
-- the standbys only if its transaction wrote to the WAL, and a row lock is the least that does.
CREATE OR REPLACE FUNCTION linkgate._settle_audit(event bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM linkgate.lineage WHERE id = event FOR KEY SHARE;
END
$$;

CREATE OR REPLACE FUNCTION linkgate._retry(message text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE serialization_failure USING MESSAGE = message, HINT = 'Retry it.';
END
$$;

-- Whether the named fence, or that of one of a table's links, went up after the snapshot was taken.
-- Inserting the same fence fails if a hidden one is in the way, and is taken back if not.
CREATE OR REPLACE FUNCTION linkgate._hidden_fence(name text, keys jsonb[]) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF keys IS NULL THEN
        INSERT INTO linkgate.fences VALUES (name) ON CONFLICT DO NOTHING;
    ELSE
        INSERT INTO linkgate.link_fences
        SELECT jsonb_hash_extended(unnest(keys), hashtextextended(name, 0)) ON CONFLICT DO NOTHING;
    END IF;
    RAISE no_data_found;
EXCEPTION
    WHEN no_data_found THEN RETURN false;
    WHEN serialization_failure THEN RETURN true;
END
$$;

-- The foreign key whose action is changing these columns, if any. Only the call stack tells: such an
-- action runs an UPDATE that PostgreSQL spells with every name quoted and every operator qualified.
CREATE OR REPLACE FUNCTION linkgate._cascading(guarded oid, changed text[]) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stack text;
BEGIN
    GET DIAGNOSTICS stack = PG_CONTEXT;
    RETURN (
        SELECT min(conname::text) FROM pg_constraint
        JOIN pg_class ON pg_class.oid = conrelid
        JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
        WHERE contype = 'f' AND attname::text = ANY (changed)
          AND conrelid IN (SELECT guarded UNION SELECT relid FROM pg_partition_tree(guarded))
          AND strpos(stack, format('"."%s" SET "', replace(relname, '"', '""'))) > 0
          AND strpos(stack, ' OPERATOR(') > 0);
END
$$;

-- What the running statement does ON CONFLICT: 'nothing' or 'update', or null if its text has both
-- or neither. Only this tells an upsert from a skipped insert and an UPDATE of the same link.
CREATE OR REPLACE FUNCTION linkgate._conflict_action() RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stack text;
BEGIN
    GET DIAGNOSTICS stack = PG_CONTEXT;  -- it quotes the statements of functions
    RETURN (
        SELECT min(lower(words[1]))
        FROM regexp_matches(stack || current_query(), '\mdo\s+(nothing|update)\M', 'gi') AS words
        HAVING count(DISTINCT lower(words[1])) = 1);
END
$$;

-- The short way through _delete, for a removal that a reviewer's job has logged.
CREATE OR REPLACE FUNCTION linkgate._is_ordered_removal(link_table text, depth integer, place text)
RETURNS boolean LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp AS $python$
return @entry@.gate.is_ordered_removal(link_table, depth, place)
$python$;

CREATE OR REPLACE FUNCTION linkgate._delete() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link_key jsonb;
    link_version bigint;
BEGIN
    IF linkgate._is_ordered_removal(TG_ARGV[0], pg_trigger_depth(), concat(OLD.tableoid, OLD.ctid)) THEN
        RETURN OLD;
    END IF;
    EXECUTE TG_ARGV[1] INTO link_key, link_version USING OLD;
    PERFORM linkgate._run('review.deletes.before_delete', TG_ARGV[0], link_key::text, link_version::text);
    RETURN OLD;
END
$$;

CREATE OR REPLACE FUNCTION linkgate._truncate() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE '% cannot be truncated', TG_RELID::regclass USING ERRCODE = 'LG002',
        HINT = 'A reviewer removes links with linkgate.retract().';
END
$$;

CREATE OR REPLACE FUNCTION linkgate._key_text(value anyelement) RETURNS text
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
SET DateStyle = ISO SET TimeZone = UTC SET IntervalStyle = postgres SET bytea_output = hex
SET extra_float_digits = 1 SET lc_monetary = 'C'
AS 'SELECT concat(value)';
