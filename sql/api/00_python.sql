-- The way into the Python code. The installer fills in the two marks: @bundle@ becomes the whole
-- of plpython/ and sql/templates/, and @entry@ finds that code in this backend under its hash.

CREATE OR REPLACE FUNCTION linkgate._load() RETURNS void
LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp AS $python$
@bundle@
$python$;

CREATE OR REPLACE FUNCTION linkgate._call(entry text, arguments text[]) RETURNS jsonb
LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp SET DateStyle = ISO AS $python$
return @entry@.call(entry, arguments)
$python$;

-- Reaches only the entries that run with the caller's rights. Other date styles print a zone's
-- abbreviation, which can read back as another zone. The caller's order of day and month is kept.
CREATE OR REPLACE FUNCTION linkgate._call_as_client(entry text, arguments text[]) RETURNS jsonb
LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp SET DateStyle = ISO AS $python$
return @entry@.call_as_client(entry, arguments)
$python$;

-- Python returns its refusals and this raises them, so that clients see no traceback.
CREATE OR REPLACE FUNCTION linkgate._answer(reply jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    error jsonb := reply -> 'error';
BEGIN
    IF error IS NULL THEN
        RETURN nullif(reply -> 'value', 'null');
    ELSIF error ? 'detail' THEN
        RAISE USING ERRCODE = error ->> 'sqlstate', MESSAGE = error ->> 'message',
            DETAIL = error ->> 'detail', HINT = error ->> 'hint';
    ELSE
        RAISE USING ERRCODE = error ->> 'sqlstate', MESSAGE = error ->> 'message',
            HINT = error ->> 'hint';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION linkgate._run(entry text, VARIADIC arguments text[] DEFAULT '{}')
RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN linkgate._answer(linkgate._call(entry, arguments));

-- Each of these runs, with its owner's rights, a task that Python has just left in this backend's
-- memory. Called from SQL there is none, and they do nothing.
CREATE OR REPLACE FUNCTION linkgate._as_owner() RETURNS void
LANGUAGE plpython3u SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $python$
@entry@.db.run_task()
$python$;

CREATE OR REPLACE FUNCTION linkgate._as_superuser() RETURNS void
LANGUAGE plpython3u SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $python$
@entry@.db.run_task()
$python$;
