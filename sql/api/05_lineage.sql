CREATE OR REPLACE FUNCTION linkgate._refuse_rewriting_history() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Only erase and archive get past, by a flag in Python's memory that SQL cannot set.
    IF current_user = 'linkgate_owner' AND to_regproc('linkgate._run') IS NOT NULL THEN
        IF linkgate._run('retention.is_rewriting')::boolean THEN
            RETURN NULL;
        END IF;
    END IF;
    RAISE '%.% is append-only', TG_TABLE_SCHEMA, TG_TABLE_NAME
        USING ERRCODE = 'LG003', HINT = 'Record a correction or a review instead.';
END
$$;

CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON linkgate.lineage
    FOR EACH STATEMENT EXECUTE FUNCTION linkgate._refuse_rewriting_history();
ALTER TABLE linkgate.lineage ENABLE ALWAYS TRIGGER append_only;

CREATE OR REPLACE TRIGGER append_only
    BEFORE UPDATE OR DELETE OR TRUNCATE ON linkgate.confidence_audit
    FOR EACH STATEMENT EXECUTE FUNCTION linkgate._refuse_rewriting_history();
ALTER TABLE linkgate.confidence_audit ENABLE ALWAYS TRIGGER append_only;
