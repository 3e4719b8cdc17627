import json

from prometheus_client.parser import text_string_to_metric_families

from linkgate.database import connect, scalar
from linkgate.lifecycle.install import install
from linkgate.lifecycle.published import Published
from linkgate.lifecycle.status import status
from linkgate.plpython.store.layout import finisher_of
from tests.support.ddl import drift
from tests.support.links import (
    TABLE,
    claim,
    deploy,
    events,
    insert,
    key,
    on_pair,
    pair,
    set_table,
    upsert,
)
from tests.support.tampering import guard_off

EMPTY_TRIGGER = "RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'"
FINISHER = finisher_of(TABLE)
# Each is a superuser's statement, and a part of what `status` then says.
IN_THE_SCHEMA = {
    f"CREATE OR REPLACE FUNCTION linkgate._judge() {EMPTY_TRIGGER}": "_judge(): differs",
    "ALTER FUNCTION linkgate._begin() RESET search_path": "_begin(): differs in its settings",
    "ALTER FUNCTION linkgate._delete() OWNER TO CURRENT_USER": "_delete(): differs in its owner",
    "GRANT EXECUTE ON FUNCTION linkgate._run TO PUBLIC": "text[]): differs in its grants",
    "DROP FUNCTION linkgate.promote": "promote(regclass,jsonb,text): is missing",
    "DROP FUNCTION linkgate.reinstate; CREATE FUNCTION linkgate.reinstate(regclass, jsonb, text)"
    " RETURNS int RETURN 1": "reinstate(regclass,jsonb,text): differs",
    "CREATE FUNCTION linkgate.submit(int) RETURNS int RETURN 1": "submit(integer): is stray",
    "CREATE VIEW linkgate.extra AS SELECT 1": "linkgate.extra: is stray",
    "ALTER VIEW linkgate.db1_links RENAME reason TO why": "db1_links: differs in its query",
    "GRANT INSERT ON linkgate.lineage TO PUBLIC": "TABLE linkgate.lineage: differs in its grants",
    "GRANT UPDATE (epoch) ON linkgate.settings TO PUBLIC": "differs in its column grants",
    "GRANT CREATE ON SCHEMA linkgate TO PUBLIC": "SCHEMA linkgate: differs in its grants",
    "ALTER TABLE linkgate.seals DISABLE TRIGGER append_only": "seals: differs in its enabled state",
    "ALTER TABLE linkgate.fences ENABLE ROW LEVEL SECURITY": "differs in its row security",
    "CREATE POLICY hide ON linkgate.fences USING (false)": "POLICY hide",
    "CREATE RULE quiet AS ON INSERT TO linkgate.unsealed DO INSTEAD NOTHING": "RULE quiet",
    f"CREATE FUNCTION public.f() {EMPTY_TRIGGER}; CREATE TRIGGER spy BEFORE INSERT"
    " ON linkgate.lineage EXECUTE FUNCTION public.f()": "TRIGGER spy",
    "ALTER ROLE linkgate_proxy CREATEDB": "ROLE linkgate_proxy: differs in its attributes",
    "GRANT linkgate_reader TO linkgate_owner": "ROLE linkgate_owner: differs in its memberships",
}
ON_TABLES = {
    f'ALTER TABLE {TABLE} ENABLE TRIGGER "~linkgate_judge"': "judge on db2.entity_links is not",
    f'DROP TRIGGER "~linkgate_inserted" ON {TABLE}': "inserted on db2.entity_links is missing",
    f'CREATE OR REPLACE TRIGGER "~linkgate_delete" BEFORE DELETE ON {TABLE} FOR EACH ROW'
    " WHEN (false) EXECUTE FUNCTION linkgate._delete()": "delete on db2.entity_links is changed",
    f'CREATE TRIGGER "~linkgate_old" BEFORE INSERT ON {TABLE}'
    " EXECUTE FUNCTION suppress_redundant_updates_trigger()": "~linkgate_old",
    "CREATE TABLE public.mine (); CREATE TRIGGER forge AFTER INSERT ON public.mine"
    f" EXECUTE FUNCTION linkgate._begin('{TABLE}')": "TRIGGER forge ON public.mine: is stray",
    "CREATE FUNCTION linkgate._per_table_none() RETURNS int RETURN 1": "_none(): is stray",
    f"CREATE OR REPLACE FUNCTION {FINISHER}() {EMPTY_TRIGGER}": f"{FINISHER}() is missing, changed",
    f"REVOKE SELECT ON {TABLE} FROM linkgate_admin": "linkgate_admin lacks SELECT",
    f"ALTER TABLE {TABLE} OWNER TO pg_database_owner": "its owner lacks USAGE ON SCHEMA",
    f"DROP POLICY linkgate_auditor_reads ON {TABLE}": "linkgate_auditor_reads",
    f"ALTER VIEW {TABLE}_published RESET (security_barrier)": "entity_links_published",
    "SELECT setval('linkgate.event_ids', 1)": "is behind the lineage",
}


def test_status_reports_each_drift_and_install_repairs_it(db, cli):
    insert(db, claim(1))
    db.execute("CREATE VIEW public.report AS SELECT id FROM linkgate.review_queue")
    for cases in (IN_THE_SCHEMA, ON_TABLES):
        with guard_off(db):
            for statement in cases:
                db.execute(statement)
        found = cli("status")
        assert found.exit_code == 1
        assert [words for words in cases.values() if words not in found.output] == []
        assert "Repaired" in cli("install").output
        assert drift(db) == []

    db.execute("ALTER EVENT TRIGGER linkgate_guard_end DISABLE")
    assert drift(db) == ["EVENT TRIGGER linkgate_guard_end: differs in its enabled state"]
    db.execute("DELETE FROM linkgate.manifest WHERE object LIKE 'EVENT%'")
    assert drift(db) == ["TABLE linkgate.manifest: is not the one that the lineage records"]
    install(db)
    assert (insert(db, claim(2), claim(3, 10)), drift(db)) == (1, [])
    assert len(events(db, "install")) == 1
    assert scalar(db, "SELECT count(*) FROM public.report") == 0
    assert cli("verify").exit_code == 0


def test_install_leaves_data_and_users_objects_to_a_person(db, cli):
    for change, words, undo in (
        ("CREATE TABLE linkgate.mine ()", "linkgate.mine", "DROP TABLE linkgate.mine"),
        (f"ALTER TABLE {TABLE} SET UNLOGGED", "SET LOGGED", f"ALTER TABLE {TABLE} SET LOGGED"),
    ):
        with guard_off(db):
            db.execute(change)
        for command in ("status", "install"):
            result = cli(command)
            assert (result.exit_code, words in result.output) == (1, True)
        with guard_off(db):
            db.execute(undo)


def test_an_auditor_reads_the_figures(db, role, cli):
    insert(db, *(claim(n) for n in range(40)))
    upsert(db, claim(1, 55))
    for n in range(2, 40):
        db.execute("SELECT linkgate.record_outcome(%s, %s, 'success')", [TABLE, json.dumps(key(n))])
    db.execute(f'CREATE TABLE db2."Old ""links""" (LIKE {TABLE} INCLUDING INDEXES)')
    db.execute(
        """INSERT INTO db2."Old ""links\"\"\" (id, source_id, target_id) VALUES (1, 'a', 'b')"""
    )
    deploy(db, tables={'db2."Old ""links"""': {"key": ["source_id", "target_id"]}})

    found = status(role("linkgate_auditor"))
    assert (found.drift, found.audit, found.review_open) == ([], "durable", 1)
    assert (found.calibration_waiting, found.calibration_bands_due) == (38, 1)
    assert found.unsealed_events == scalar(db, "SELECT count(*) FROM linkgate.lineage")
    assert min(found.seal_lag_seconds, found.calibration_lag_seconds) > 0
    assert sum("linkgate adopt" in warning for warning in found.warnings) == 1

    db.execute("CALL linkgate.tick()")
    samples = {
        (sample.name, sample.labels.get("table")): sample.value
        for family in text_string_to_metric_families(cli("status", "--prometheus").stdout)
        for sample in family.samples
    }
    assert samples["linkgate_unadopted_rows", 'db2."Old ""links"""'] == 1
    assert samples["linkgate_review_open", None] == samples["linkgate_audit_durable", None] == 1
    for name in ("drift", "unsealed_events", "seal_lag_seconds", "calibration_lag_seconds"):
        assert samples[f"linkgate_{name}", None] == 0
    assert json.loads(cli("status", "--json").stdout)["policy_version"] == 2


def test_it_counts_what_is_published_false_and_in_conflict(db, role, cli):
    insert(db, pair("a:1", "b:1"), pair("a:1", "b:2"), pair("a:5", "b:5"), pair("a:6", "b:6"))
    set_table(db, cardinality="one_to_one", dataset="prefix")
    insert(db, pair("a:3", "b:3"), pair("b:3", "c:3"), pair("c:3", "a:4"), pair("a:5", "b:7", 99))
    on_pair(db, "record_outcome", "a:6", "b:6", "failure")
    found = status(role("linkgate_auditor"))
    assert {each.name: each.published for each in found.tables}[TABLE] == Published(
        links=6, known_false=1, conflicts=1, crowded_records=1, entity_conflicts=2
    )
    assert sum("linkgate reconcile" in warning for warning in found.warnings) == 1
    row = next(line for line in cli("status").stdout.splitlines() if line.startswith(TABLE))
    assert row.split()[1:] == ["guarded", "0", "6", "1", "1", "2"]
    gauges = cli("status", "--prometheus").stdout
    for name, value in {"published_links": 6, "known_false_links": 1, "conflicts": 1}.items():
        assert f'linkgate_{name}{{table="{TABLE}"}} {value}.0' in gauges


def test_it_warns_when_audit_fell_back(db, role, cli):
    recorder = role().info.user
    db.execute(f"ALTER ROLE {recorder} NOLOGIN")
    assert "durable audit does not work" in cli("install", "--audit-role", recorder).stderr
    result = cli("status")
    assert (result.exit_code, "Audit is transactional" in result.output) == (0, True)
    assert cli("install", "--audit-role", "nobody at all").exit_code == 2


def test_it_says_when_there_is_nothing_to_check(empty_database, cli):
    assert cli("status", "--dsn", empty_database).exit_code == 3
    with connect(empty_database) as connection:
        install(connection)
        assert (drift(connection), status(connection).policy_version) == ([], None)


def test_it_warns_when_audit_stops_working(db, role, cli):
    recorder = role().info.user
    assert cli("install", "--audit-role", recorder).exit_code == 0
    assert status(db).audit == "durable"
    db.execute(f"ALTER ROLE {recorder} NOLOGIN")
    assert "a blocked write fails" in cli("status").output
    assert "linkgate_audit_durable 0" in cli("status", "--prometheus").output


def test_it_names_a_schema_without_its_rows(db, cli):
    with guard_off(db):
        db.execute("ALTER TABLE linkgate.lineage DISABLE TRIGGER append_only")
        db.execute("DELETE FROM linkgate.lineage")
    result = cli("status")
    assert (result.exit_code, "logical copy of the links alone" in result.output) == (1, True)


def test_it_warns_of_a_member_of_the_gates_own_roles(db, role):
    member = role("linkgate_publisher").info.user
    warnings = status(db).warnings
    db.execute(f"REVOKE linkgate_publisher FROM {member}")  # other tests share the cluster's roles
    assert any(f"{member} is a member of linkgate_publisher" in w for w in warnings)
