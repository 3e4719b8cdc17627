CREATE OR REPLACE FUNCTION linkgate._refuse_rewriting_history() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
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
