-- What each role may do with each object. A new object fails this test until it has its line.
-- x execute, r select, a insert, w update, d delete, D truncate, f references, t trigger,
-- U usage, C create. "anyone" is a role that has been granted nothing.
BEGIN;
SELECT plan(2);
CREATE ROLE pgtap_anyone;

CREATE TEMP VIEW rights AS
WITH letters (letter, privilege) AS (
    VALUES ('r', 'SELECT'), ('a', 'INSERT'), ('w', 'UPDATE'), ('d', 'DELETE'), ('D', 'TRUNCATE'),
           ('f', 'REFERENCES'), ('t', 'TRIGGER'), ('U', 'USAGE'), ('C', 'CREATE'), ('x', 'EXECUTE')
), objects (kind, id, object) AS (
    SELECT 'n', 'linkgate'::regnamespace::oid, 'schema linkgate'
    UNION ALL
    SELECT 'f', oid, regexp_replace(proname, '^(_per_table_.*_).*', '\1*') || '()' FROM pg_proc
    WHERE pronamespace = 'linkgate'::regnamespace
    UNION ALL
    SELECT relkind::text, oid, relname FROM pg_class
    WHERE relkind <> 'i'
      AND (relnamespace = 'linkgate'::regnamespace OR relname IN ('entity_links', 'entity_links_published', 'entity_links_entities'))
), cells AS (
    SELECT id, object, role, coalesce(string_agg(letter, '' ORDER BY letter COLLATE "C") FILTER (
        WHERE CASE
            WHEN kind = 'n' THEN letter IN ('U', 'C') AND has_schema_privilege(role, id, privilege)
            WHEN kind = 'f' THEN letter = 'x' AND has_function_privilege(role, id, privilege)
            WHEN kind = 'S' THEN letter IN ('r', 'w', 'U') AND has_sequence_privilege(role, id, privilege)
            WHEN letter IN ('r', 'a', 'w', 'f') THEN has_any_column_privilege(role, id, privilege)
            WHEN letter IN ('d', 'D', 't') THEN has_table_privilege(role, id, privilege)
        END), '-') AS cell, place
    FROM objects, letters, unnest(ARRAY[
        'pgtap_anyone', 'linkgate_reader', 'linkgate_reviewer', 'linkgate_auditor',
        'linkgate_admin', 'linkgate_proxy']::name[]) WITH ORDINALITY AS roles (role, place)
    GROUP BY id, object, role, place
)
SELECT DISTINCT object || ' ' || string_agg(cell, ' ' ORDER BY place) AS line
FROM cells GROUP BY id, object;

CREATE TEMP VIEW grid AS
SELECT regexp_replace(btrim(line), ' +', ' ', 'g') AS line FROM string_to_table(
--                                  anyone    reader    reviewer  auditor   admin     proxy
$$
    anomalies                       -         -         r         r         r         -
    bundle_index                    -         -         -         r         r         -
    bundles                         -         -         -         r         r         -
    calibration_bands               -         -         -         r         r         -
    calibration_lag                 -         -         r         r         r         -
    certificates                    -         -         r         r         r         -
    confidence_audit                -         -         -         r         r         -
    db1_links                       -         -         r         r         r         -
    confirmed_links                 -         -         r         r         r         -
    decisions                       -         -         r         r         r         -
    draw_secrets                    -         -         -         r         r         -
    entity_links                    -         -         -         r         r         -
    entity_links_published          -         r         r         r         r         -
    entity_conflicts                -         r         r         r         r         -
    entity_links_entities           -         r         r         r         r         -
    erase()                         -         -         -         -         x         -
    _archive_batch()                -         -         -         -         x         -
    event_ids                       -         -         -         r         r         -
    factor_heads                    -         -         -         r         r         -
    factor_history                  -         -         r         r         r         -
    factor_pairs                    -         -         r         r         r         -
    factors                         -         -         r         r         r         -
    fences                          -         -         -         r         r         -
    guarded_tables                  -         -         -         r         r         -
    lineage                         -         -         -         r         r         -
    link_fences                     -         -         -         r         r         -
    link_history                    -         -         r         r         r         -
    _claim_events                   -         -         -         r         r         -
    known_false                     -         -         -         r         r         -
    known_false_links               -         -         r         r         r         -
    link_claims                     -         -         r         r         r         -
    reconcile_steps                 -         -         -         r         r         -
    seats                           -         -         -         r         r         -
    locks                           -         -         -         r         r         -
    manifest                        -         -         -         r         r         -
    migrations                      -         -         -         r         r         -
    outcome_inbox                   -         -         -         r         r         -
    outcome_locks                   -         -         -         r         r         -
    outcomes                        -         -         r         r         r         -
    policies                        -         -         r         r         r         -
    reservations                    -         -         -         r         r         -
    retired_matchers                -         -         -         r         r         -
    retracted_links                 -         -         r         r         r         -
    retractions                     -         -         -         r         r         -
    review_items                    -         -         -         r         r         -
    review_queue                    -         -         r         r         r         -
    reviews                         -         -         r         r         r         -
    schema linkgate                 U         U         U         U         U         U
    sealed_events                   -         -         -         r         r         -
    seals                           -         -         -         r         r         -
    settings                        -         -         -         r         r         -
    shard                           r         r         r         r         r         r
    signal_reliability              -         -         r         r         r         -
    spot_check_links                -         -         r         r         r         -
    spot_checks                     -         -         -         r         r         -
    stale_links                     -         -         r         r         r         -
    stored_claims                   -         -         r         r         r         -
    table_names                     -         -         r         r         r         -
    tree_nodes                      -         -         -         r         r         -
    unsealed                        -         -         -         r         r         -
    _guarded_relations              -         -         -         r         r         -
    _outcome_events                 -         -         -         r         r         -
    _renamed                        -         -         -         r         r         -
    adopt_batch()                   -         -         -         -         x         -
    approve()                       -         -         x         -         x         -
    assess()                        x         x         x         x         x         x
    assess_as()                     x         x         x         x         x         x
    attach()                        -         -         -         -         x         -
    bundle_payload()                -         -         -         -         x         -
    calibrate()                     -         -         -         -         x         -
    certificate_sample()            -         -         x         x         x         -
    check()                         x         x         x         x         x         x
    check_staged()                  x         x         x         x         x         x
    cut_bundle()                    -         -         -         -         x         -
    deploy_policy()                 -         -         -         -         x         -
    describe()                      x         x         x         x         x         x
    detach()                        -         -         -         -         x         -
    entity()                        x         x         x         x         x         x
    explain()                       -         -         x         x         x         -
    explain_by_name()               -         -         x         x         x         -
    explain_own()                   x         x         x         x         x         x
    find_links()                    x         x         x         x         x         x
    finish_adoption()               -         -         -         -         x         -
    import_bundle()                 -         -         -         -         x         -
    own_calibration()               x         x         x         x         x         x
    moved_since()                   -         -         x         x         x         -
    open_draw()                     -         -         x         -         x         -
    promote()                       -         -         x         -         x         -
    published_at()                  -         -         x         x         x         -
    record_outcome()                -         -         x         -         x         -
    record_outcomes()               -         -         x         -         x         -
    _calibrate_to_reconcile()       -         -         x         -         x         -
    ranks()                         x         x         x         x         x         x
    withdraw()                      x         x         x         x         x         x
    confirm()                       -         -         x         -         x         -
    unconfirm()                     -         -         x         -         x         -
    rivals()                        -         -         x         x         x         -
    decide_outcomes()               -         -         x         -         x         -
    plan_reconcile()                -         -         x         -         x         -
    reconcile_batch()               -         -         x         -         x         -
    reconcile_page()                -         -         x         -         x         -
    decide_items()                  -         -         x         -         x         -
    reconcile_links()               -         -         x         -         x         -
    queue_entity_conflicts()        -         -         x         -         x         -
    reinstate()                     -         -         x         -         x         -
    reject()                        -         -         x         -         x         -
    rekey()                         -         -         x         -         x         -
    rekey_many()                    -         -         x         -         x         -
    rename()                        -         -         -         -         x         -
    rescore_batch()                 -         -         -         -         x         -
    reserve()                       -         -         x         -         x         -
    retract()                       -         -         x         -         x         -
    retract_item()                  -         -         x         -         x         -
    run_decisions()                 x         x         x         x         x         x
    run_summary()                   x         x         x         x         x         x
    seal()                          -         -         -         -         x         -
    seal_of()                       -         -         -         x         x         -
    spot_check()                    -         -         x         -         x         -
    start_spot_check()              -         -         x         -         x         -
    submit()                        x         x         x         x         x         x
    submit_many()                   x         x         x         x         x         x
    submit_staged()                 x         x         x         x         x         x
    take_sample()                   -         -         x         -         x         -
    tick()                          -         -         -         -         x         -
    undo()                          -         -         x         -         x         -
    _after_ddl()                    -         -         -         -         -         -
    _aged()                         -         -         x         x         x         -
    _altered()                      -         -         -         -         -         -
    _answer()                       x         x         x         x         x         x
    _as_owner()                     x         x         x         x         x         x
    _as_superuser()                 -         -         -         -         -         -
    _audit_problem()                -         -         -         x         x         -
    _become_shard()                 -         -         -         -         -         -
    _before_ddl()                   -         -         -         -         -         -
    _begin()                        -         -         -         -         -         -
    _beyond_seal()                  -         -         -         -         -         -
    _call()                         -         -         -         -         -         -
    _call_as_client()               x         x         x         x         x         x
    _certificate()                  -         -         x         x         x         -
    _cascading()                    x         x         x         x         x         x
    _is_ordered_removal()           -         -         -         -         -         -
    _delete()                       -         -         -         -         -         -
    _detached()                     -         -         -         -         -         -
    _dropped()                      -         -         -         -         -         -
    _entities()                     x         x         x         x         x         x
    _entity_conflicts()             x         x         x         x         x         x
    _factor_report()                -         -         x         x         x         -
    _finish()                       -         -         -         -         -         -
    _grounds()                      -         -         -         -         -         -
    _in_words()                     -         -         -         -         -         -
    _is_known_false()               -         -         -         -         -         -
    _key_in_words()                 -         -         -         -         -         -
    _hidden_fence()                 -         -         -         -         -         -
    _identities()                   -         -         x         x         x         -
    _is_replicating()               x         x         x         x         x         x
    _judge()                        -         -         -         -         -         -
    _per_table_finish_*()           -         -         -         -         -         -
    _key_text()                     x         x         x         x         x         x
    _table_names()                  x         x         x         x         x         x
    _lineage_name()                 x         x         x         x         x         x
    _load()                         x         x         x         x         x         x
    _lowest_connected()             x         x         x         x         x         x
    _pairs_behind()                 -         -         -         -         -         -
    _preview_policy()               -         -         -         x         x         -
    _published()                    -         -         -         -         -         -
    _refuse_ddl()                   -         -         -         -         -         -
    _refuse_detached()              x         x         x         x         x         x
    _refuse_rewriting_history()     -         -         -         -         -         -
    _regranted()                    -         -         -         -         -         -
    _revoke_all()                   -         -         -         -         -         -
    _retry()                        -         -         -         -         -         -
    _conflict_action()              -         -         -         -         -         -
    _run()                          -         -         -         -         -         -
    _settle_audit()                 -         -         -         -         -         -
    _settle()                       -         -         -         -         -         -
    _statement_to_read()            -         -         -         -         -         -
    _story()                        -         -         -         -         -         -
    _table_drift()                  -         -         -         x         x         -
    _ties_to_spare()                -         -         -         -         -         -
    _trigger_argument()             -         -         -         -         -         -
    _truncate()                     -         -         -         -         -         -
    _users_of()                     -         -         -         -         -         -
    _wrong_shard()                  -         -         -         -         -         -
$$, E'\n') AS line WHERE line <> '';

SELECT set_eq('TABLE rights', 'TABLE grid', 'every object has the rights in the grid');
SELECT is_empty(
    $$SELECT attname FROM pg_attribute WHERE attrelid = 'db2.entity_links'::regclass
        AND attname = 'id' AND has_column_privilege('linkgate_auditor', attrelid, attnum, 'SELECT')$$,
    'an auditor reads the key and the claim, and not the table''s own columns');

SELECT finish();
ROLLBACK;
