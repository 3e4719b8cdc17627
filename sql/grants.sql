-- Every right on schema linkgate. An admin may also review and audit.

-- Any client
GRANT USAGE ON SCHEMA linkgate TO PUBLIC;
GRANT EXECUTE ON FUNCTION
    linkgate._load, linkgate._answer, linkgate._call_as_client, linkgate._as_owner,
    linkgate._cascading, linkgate._key_text, linkgate.submit, linkgate.submit_many,
    linkgate.submit_staged, linkgate.check, linkgate.check_staged, linkgate.describe,
    linkgate.ranks, linkgate.withdraw, linkgate.assess, linkgate.run_decisions, linkgate.run_summary
TO PUBLIC;

-- The gate's own roles
GRANT SELECT (link_table, link_key) ON linkgate.known_false TO linkgate_publisher;
GRANT EXECUTE ON FUNCTION linkgate._as_superuser TO linkgate_owner;

-- The role that `install --audit-role` chose for durable audit's connection
DO $$
DECLARE
    recorder regrole := (SELECT quote_ident(audit_role)::regrole FROM linkgate.settings);
BEGIN
    IF recorder IS NOT NULL THEN
        EXECUTE format(
            'GRANT INSERT ON linkgate.lineage, linkgate.unsealed, linkgate.confidence_audit TO %1$s;'
            'GRANT EXECUTE ON FUNCTION linkgate._settle_audit TO %1$s;'
            'GRANT SELECT (id, link_key) ON linkgate.lineage TO %1$s', recorder);
    END IF;
END
$$;

-- Policy
GRANT EXECUTE ON FUNCTION linkgate.deploy_policy TO linkgate_admin;
GRANT EXECUTE ON FUNCTION linkgate._preview_policy TO linkgate_admin, linkgate_auditor;
GRANT SELECT ON linkgate.policies TO linkgate_reviewer;

-- Calibration
GRANT EXECUTE ON FUNCTION linkgate.record_outcome, linkgate.record_outcomes
TO linkgate_reviewer, linkgate_admin;
GRANT EXECUTE ON FUNCTION
    linkgate.calibrate, linkgate.cut_bundle, linkgate.bundle_payload, linkgate.import_bundle
TO linkgate_admin;
GRANT EXECUTE ON FUNCTION linkgate._factor_report
TO linkgate_reviewer, linkgate_auditor, linkgate_admin;
GRANT SELECT ON
    linkgate.factors, linkgate.factor_history, linkgate.factor_pairs, linkgate.outcomes,
    linkgate.anomalies, linkgate.calibration_lag, linkgate.signal_reliability
TO linkgate_reviewer;

-- Seals and auditors' functions
GRANT EXECUTE ON ROUTINE linkgate.seal, linkgate.tick TO linkgate_admin;
GRANT EXECUTE ON FUNCTION linkgate.seal_of TO linkgate_auditor, linkgate_admin;
GRANT EXECUTE ON FUNCTION linkgate.explain, linkgate.explain_by_name, linkgate._aged
TO linkgate_reviewer, linkgate_auditor, linkgate_admin;
GRANT SELECT ON linkgate.decisions, linkgate.link_history, linkgate.reviews, linkgate.stale_links
TO linkgate_reviewer;

-- Adoption, status and the DDL guard
GRANT EXECUTE ON FUNCTION linkgate._is_replicating, linkgate._refuse_detached TO PUBLIC;
GRANT EXECUTE ON FUNCTION linkgate.detach, linkgate.attach, linkgate.rename TO linkgate_admin;
GRANT EXECUTE ON FUNCTION linkgate._table_drift, linkgate._audit_problem
TO linkgate_auditor, linkgate_admin;
GRANT SELECT ON SEQUENCE linkgate.event_ids TO linkgate_auditor, linkgate_admin;
GRANT EXECUTE ON FUNCTION linkgate.adopt_batch, linkgate.finish_adoption, linkgate.rescore_batch
TO linkgate_admin;

-- Names of tables
GRANT EXECUTE ON FUNCTION linkgate._table_names, linkgate._lineage_name TO PUBLIC;
GRANT SELECT ON linkgate.table_names TO linkgate_reviewer;

-- Entities: each of these reads with the caller's own rights.
GRANT EXECUTE ON FUNCTION
    linkgate.entity, linkgate._entities, linkgate._lowest_connected, linkgate._entity_conflicts
TO PUBLIC;
GRANT SELECT ON linkgate.entity_conflicts TO linkgate_reader, linkgate_reviewer;

-- A writer's questions about its own table and matcher
GRANT EXECUTE ON FUNCTION
    linkgate.assess_as, linkgate.find_links, linkgate.explain_own, linkgate.own_calibration
TO PUBLIC;

-- Erasing and archiving
GRANT EXECUTE ON FUNCTION linkgate.erase, linkgate._archive_batch TO linkgate_admin;

-- Shards: a loader checks that it has reached the right one.
GRANT SELECT ON linkgate.shard TO PUBLIC;

-- Review
GRANT EXECUTE ON FUNCTION
    linkgate.approve, linkgate.reject, linkgate.retract, linkgate.reinstate, linkgate.promote,
    linkgate.retract_item, linkgate.spot_check, linkgate.confirm, linkgate.unconfirm,
    linkgate.decide_outcomes, linkgate.plan_reconcile, linkgate.reconcile_batch,
    linkgate.rekey, linkgate.rekey_many,
    linkgate.reconcile_links, linkgate.queue_entity_conflicts, linkgate._calibrate_to_reconcile,
    linkgate.reconcile_page, linkgate.decide_items
TO linkgate_reviewer, linkgate_admin;
GRANT EXECUTE ON FUNCTION linkgate.rivals, linkgate._identities
TO linkgate_reviewer, linkgate_auditor, linkgate_admin;
GRANT SELECT ON
    linkgate.review_queue, linkgate.db1_links, linkgate.stored_claims, linkgate.retracted_links,
    linkgate.link_claims, linkgate.known_false_links, linkgate.confirmed_links
TO linkgate_reviewer;

-- Certificates
GRANT EXECUTE ON FUNCTION linkgate.open_draw, linkgate.take_sample
TO linkgate_reviewer, linkgate_admin;
GRANT EXECUTE ON FUNCTION
    linkgate._certificate, linkgate.certificate_sample, linkgate.moved_since, linkgate.published_at
TO linkgate_reviewer, linkgate_auditor, linkgate_admin;
GRANT SELECT ON linkgate.certificates TO linkgate_reviewer;

-- The review page
GRANT EXECUTE ON FUNCTION linkgate.reserve, linkgate.start_spot_check, linkgate.undo
TO linkgate_reviewer, linkgate_admin;
GRANT SELECT ON linkgate.spot_check_links TO linkgate_reviewer;

-- Auditors and admins read everything.
GRANT SELECT ON ALL TABLES IN SCHEMA linkgate TO linkgate_auditor, linkgate_admin;
