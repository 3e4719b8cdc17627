-- Roles belong to the cluster, so another database's install may be creating them right now.
-- Nothing runs as linkgate_proxy, but another database may still have 0.1.0, which needs it as it is.
DO $$
DECLARE
    wanted record;
    own constant text[] := '{@internal roles@}';
BEGIN
    FOR wanted IN
        SELECT name, name = 'linkgate_proxy' AS bypasses_rls
        FROM unnest(own || '{linkgate_admin, linkgate_reviewer, linkgate_auditor, linkgate_reader}')
            AS name
    LOOP
        BEGIN
            IF to_regrole(wanted.name) IS NULL THEN
                EXECUTE format('CREATE ROLE %I', wanted.name);
            END IF;
        EXCEPTION WHEN duplicate_object OR unique_violation THEN
            NULL;
        END;
        IF wanted.name = ANY (own) AND EXISTS (
            SELECT FROM pg_roles
            WHERE rolname = wanted.name
              AND (rolsuper OR rolcanlogin OR rolcreaterole OR rolcreatedb OR rolreplication
                   OR rolbypassrls <> wanted.bypasses_rls)
        ) THEN
            EXECUTE format(
                'ALTER ROLE %I NOSUPERUSER NOLOGIN NOCREATEROLE NOCREATEDB NOREPLICATION %s',
                wanted.name,
                CASE WHEN wanted.bypasses_rls THEN 'BYPASSRLS' ELSE 'NOBYPASSRLS' END);
        END IF;
    END LOOP;

    -- None of the gate's own roles may borrow rights.
    FOR wanted IN
        SELECT roleid::regrole AS role, member::regrole, grantor::regrole FROM pg_auth_members
        WHERE member = ANY (own::regrole[])
    LOOP
        EXECUTE format('REVOKE %s FROM %s', wanted.role, wanted.member) || CASE
            WHEN current_setting('server_version_num')::integer >= 160000
            THEN format(' GRANTED BY %s CASCADE', wanted.grantor) ELSE '' END;
    END LOOP;
END
$$;
