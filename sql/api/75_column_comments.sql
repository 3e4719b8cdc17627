-- A column that means the same in every auditor's view is described once, under '*'.
DO $$
BEGIN
    EXECUTE string_agg(format('COMMENT ON COLUMN linkgate.%I.%I IS %L', relname, attname, meaning), ';')
    FROM (VALUES
        ('*', 'event_id', 'The id of the event in linkgate.lineage.'),
        ('*', 'at', 'When the event was written, by the server''s clock.'),
        ('*', 'hash', 'The event''s SHA-256, which is its leaf in the Merkle tree.'),
        ('*', 'link_table', 'The guarded table, as schema.table.'),
        ('*', 'link_key', 'The link''s key columns as a JSON object. Equality on it is indexed.'),
        ('*', 'db_role', 'The database role that acted.'),
        ('*', 'login', 'The role that logged in. It differs from db_role after SET ROLE.'),
        ('*', 'run', 'The label that the session put in linkgate.run. The client chooses it.'),
        ('*', 'matcher', 'Who made the claim.'),
        ('*', 'context', 'The regime that the matcher named.'),
        ('*', 'match_method', 'exact, fuzzy or inferred.'),
        ('*', 'claimed_score', 'The score that the matcher sent.'),
        ('*', 'claimed_tier', 'The tier that the matcher sent.'),
        ('*', 'score', 'The score after calibration.'),
        ('*', 'tier', 'The tier that the claim earned.'),
        ('*', 'evidence', 'The claim''s signals.'),
        ('*', 'evidence_level', 'How far the evidence could be trusted when it was judged.'),
        ('*', 'link_version', 'The version of the stored row. It starts again at 1 after a removal.'),
        ('*', 'review_item', 'The id of the review item concerned.'),
        ('*', 'note', 'What the reviewer wrote.'),

        ('decisions', 'kind', 'application (stored), block, stage (sent to DB1) or hold.'),
        ('decisions', 'status', 'PASSED or BLOCKED, as the client was told.'),
        ('decisions', 'held', 'True if the link was stored already and kept its values.'),
        ('decisions', 'reason', 'The first rule that the claim failed. Null if it passed.'),
        ('decisions', 'flags', 'data_error, downgraded or improved; and approved, promoted, '
            'rescored or adopted where no writer sent the claim just then.'),
        ('decisions', 'factor', 'The factor applied. Null if the claim failed before calibration.'),
        ('decisions', 'factor_event', 'That factor''s event, in factor_history and factor_pairs.'),
        ('decisions', 'policy_version', 'The policy that judged the claim, in linkgate.policies.'),
        ('decisions', 'epoch', 'The last install, policy, factor or guard event that the gate had seen.'),

        ('link_history', 'kind', 'application, block, stage, hold, queue, review, legacy, removal '
            'or outcome.'),
        ('link_history', 'result', 'A review''s action, or an outcome as it was recorded.'),
        ('link_history', 'reason', 'Why the claim was refused, or the link queued or marked legacy.'),
        ('link_history', 'cause', 'What led to a queue or removal event.'),

        ('reviews', 'action', 'approve, reject, retract, reinstate or promote.'),
        ('reviews', 'opened_at', 'When the review item was opened. Null if there was none.'),
        ('reviews', 'reason', 'Why the item was opened, or the promoted claim was in DB1.'),
        ('reviews', 'proposal_event', 'The event that holds what the reviewer decided on.'),

        ('policies', 'version', 'Counts deploys from 1.'),
        ('policies', 'deployed_at', 'When the version was deployed.'),
        ('policies', 'reason', 'The message given with the deploy.'),
        ('policies', 'amendment', 'True if the version loosened anything.'),
        ('policies', 'changes', 'How it differs from the version before.'),
        ('policies', 'document', 'The whole policy, with its defaults written out.'),
        ('policies', 'source', 'The file as it was written, if one was sent.'),

        ('stale_links', 'stored_at', 'When the link''s claim was last judged and stored.'),
        ('stale_links', 'reason', 'weak_evidence if the claim would now be refused, else downgraded.'),
        ('stale_links', 'tier_now', 'The tier that the evidence now earns. Null if it earns none.'),
        ('stale_links', 'level_now', 'The evidence level now.'),
        ('stale_links', 'aged_signals', 'The signals that age has lowered: position, name and level.'),
        ('stale_links', 'assessment', 'What linkgate.assess says of the evidence now.')
    ) AS described (relation, name, meaning)
    JOIN pg_class ON relnamespace = 'linkgate'::regnamespace AND relation IN ('*', relname)
        AND relname IN ('decisions', 'link_history', 'reviews', 'policies', 'stale_links')
    JOIN pg_attribute ON attrelid = pg_class.oid AND attname = name;
END
$$;
