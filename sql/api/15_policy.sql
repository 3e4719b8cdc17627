CREATE OR REPLACE VIEW linkgate.policies AS
SELECT (body ->> 'version')::integer AS version,
       at AS deployed_at,
       body ->> 'role' AS db_role,
       body ->> 'reason' AS reason,
       (body ->> 'amendment')::boolean AS amendment,
       (body -> 'changes')::jsonb AS changes,
       (body -> 'document')::jsonb AS document,
       body ->> 'source' AS source,
       id AS event_id,
       hash
FROM linkgate.lineage
WHERE kind = 'policy';
COMMENT ON VIEW linkgate.policies IS
    'Every policy version, with its defaults written out and how it differs from the one before.';

CREATE OR REPLACE FUNCTION linkgate.deploy_policy(
    document jsonb, reason text, amend boolean DEFAULT false, replaces integer DEFAULT NULL,
    source text DEFAULT NULL
) RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('deploy.policy.deploy', document::text, reason, amend::text, replaces::text, source);
COMMENT ON FUNCTION linkgate.deploy_policy IS
    'Validate a policy and put it in force. Loosening anything needs amend. Given replaces, it is '
    'refused unless that version (0 for none) is the current one.';

CREATE OR REPLACE FUNCTION linkgate._preview_policy(document jsonb) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN linkgate._run('deploy.preview.preview', document::text);
