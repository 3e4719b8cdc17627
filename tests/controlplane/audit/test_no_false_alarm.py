"""Honest databases, in the states and settings that could make one look altered."""

import random
import secrets
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import psycopg
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from psycopg.types.json import Jsonb

from linkgate.audit.checkpoints import write_checkpoint
from linkgate.audit.verify import verify
from linkgate.calibration import federation
from linkgate.database import connect, scalar
from linkgate.errors import NoDatabase
from linkgate.lifecycle.install import install
from linkgate.server import temporary_server
from tests.support.links import (
    TABLE,
    claim,
    deploy,
    insert,
    key,
    on_pair,
    pair,
    pair_key,
    published,
    set_factor,
    stored,
    upsert,
)
from tests.support.logs import (
    NOTE,
    event_of,
    item_of,
    record_outcomes,
    seal,
    tamper,
    undone,
    write_history,
)
from tests.support.servers import SETTINGS, VERSION, temporary_database

CLAIM_COLUMNS = """
    confidence_score smallint, confidence_tier varchar(20), evidence json, match_method text,
    last_reviewed timestamptz, requires_review boolean"""
ODD_SETTINGS = """
    SET TimeZone = 'Pacific/Chatham'; SET DateStyle = 'German, DMY'; SET bytea_output = escape;
    SET extra_float_digits = -3; SET IntervalStyle = sql_standard"""


def passes(db, *checkpoints):
    result = verify(db, checkpoints)
    assert result.problems == []
    return result


def plain_steps(writer, chance, n):
    return [
        lambda: upsert(writer, claim(n, chance.choice([30, 55, 90, 92, 94]))),
        lambda: upsert(writer, claim(n, 90), claim(n + 1, 93, requires_review=True)),
        lambda: writer.execute(f"DELETE FROM {TABLE} WHERE source_id = 'a:{n}'"),
        lambda: record_outcomes(writer, [n, n + 1], chance.choice(["success", "failure"])),
    ]


def steps_among_rivals(writer, chance, n):
    ends, other = (f"a:{n % 4}", f"b:{n // 10}"), (f"a:{(n + 1) % 4}", f"b:{n // 10}")
    reconcile = f"SELECT linkgate.reconcile_links('{TABLE}', %s, '{NOTE}')"

    def claims(*links):
        matcher = chance.choice(["one", "two"])
        return [pair(*each, chance.choice([30, 60, 70, 90]), matcher=matcher) for each in links]

    return [
        *[lambda: upsert(writer, *claims(ends))] * 2,
        lambda: upsert(writer, *claims(ends, other)),
        lambda: writer.execute(f"DELETE FROM {TABLE} WHERE source_id = %s", ends[:1]),
        lambda: on_pair(
            writer, "record_outcome", *ends, chance.choice(["success"] * 2 + ["failure"])
        ),
        lambda: on_pair(writer, chance.choice(["confirm", "unconfirm", "promote"]), *ends),
        lambda: on_pair(writer, chance.choice(["retract", *["reinstate"] * 5]), *ends),
        lambda: writer.execute(reconcile, [Jsonb([pair_key(*ends), pair_key(*other)])]),
    ]


@pytest.mark.parametrize(
    ("cardinality", "own_steps"),
    [("many_to_many", plain_steps), ("one_to_one", steps_among_rivals)],
)
def test_while_writers_reviewers_and_the_sealer_run(db, dsn, role, cardinality, own_steps):
    deploy(db, tables={TABLE: {"on_delete": "record", "cardinality": cardinality}})
    stop = threading.Event()

    def work(seed):
        chance = random.Random(seed)
        with connect(dsn) as writer:
            writer.execute("SET deadlock_timeout = '20ms'")
            shared_steps = [
                lambda: writer.execute("CALL linkgate.tick()"),
                lambda: writer.execute(
                    f"SELECT linkgate.{chance.choice(['approve', 'reject'])}(id, '{NOTE}')"
                    " FROM linkgate.review_items LIMIT 1"
                ),
            ]
            while not stop.is_set():
                steps = own_steps(writer, chance, chance.randrange(40)) + shared_steps
                with (
                    suppress(psycopg.Error),
                    writer.transaction(force_rollback=chance.random() < 0.2),
                ):
                    chance.choice(steps)()

    auditor, sizes = role("linkgate_auditor"), set()
    with ThreadPoolExecutor(3) as pool:
        workers = [pool.submit(work, seed) for seed in range(3)]
        try:
            while (len(sizes) < 15 or max(sizes) < 600) and not any(w.done() for w in workers):
                sizes.add(passes(auditor).events)
                records = [record for link in published(db) for record in link]
                assert len(records) == len(set(records))
        finally:
            stop.set()
    assert [worker.result() for worker in workers] == [None] * 3
    assert passes(auditor).seals > 0


def test_on_a_standby(signing_key, tmp_path):
    with (
        temporary_server(VERSION, SETTINGS) as primary,
        temporary_server(VERSION, start=False) as standby,
        connect(primary.dsn()) as db,
    ):
        install(db, starter=True)
        db.execute("CREATE ROLE auditor LOGIN IN ROLE linkgate_auditor")
        standby.clone(primary.dsn(), "-R", "--no-sync")
        standby.start(SETTINGS)
        with connect(standby.dsn()) as replica, connect(standby.dsn(user="auditor")) as auditor:
            replica.execute("SELECT pg_wal_replay_pause()")
            write_history(db)
            checkpoint = write_checkpoint(db, signing_key, tmp_path).checkpoint
            assert passes(auditor).links == 0
            resume = threading.Timer(0.3, replica.execute, ["SELECT pg_wal_replay_resume()"])
            resume.start()
            assert passes(auditor, checkpoint) == passes(db, checkpoint)
            resume.join()

            def remove_what_the_snapshot_needs(label, total):
                db.execute("UPDATE linkgate.settings SET epoch = epoch")
                db.execute("VACUUM linkgate.settings")
                end = scalar(db, "SELECT pg_current_wal_insert_lsn()")
                db.execute("SELECT pg_switch_wal()")
                while scalar(replica, "SELECT pg_last_wal_replay_lsn() < %s", [end]):
                    time.sleep(0.01)
                return nullcontext(lambda done: None)

            replica.execute("ALTER SYSTEM SET max_standby_streaming_delay = 0")
            replica.execute("SELECT pg_reload_conf()")
            with pytest.raises(NoDatabase, match="hot_standby_feedback"):
                verify(auditor, progress=remove_what_the_snapshot_needs)


def test_after_a_restore_and_sealing_goes_on(
    server, db, dsn, empty_database, signing_key, tmp_path
):
    write_history(db)
    checkpoint = write_checkpoint(db, signing_key, tmp_path).checkpoint
    insert(db, claim(40))
    dump = subprocess.run([server.program("pg_dump"), dsn], capture_output=True, check=True).stdout
    restore = [server.program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", empty_database]
    subprocess.run(restore, input=dump, capture_output=True, check=True)
    with connect(empty_database) as restored:
        assert passes(restored, checkpoint) == passes(db, checkpoint)
        insert(restored, claim(41))
        assert seal(restored)["events"] == 2
        assert write_checkpoint(restored, signing_key, tmp_path).is_new
        assert passes(restored, checkpoint).unsealed == 0


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_under_another_server_encoding(server, encoding):
    name = f"test_{secrets.token_hex(6)}"
    with connect(server.dsn()) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING {encoding} LOCALE 'C'")
        try:
            with connect(server.dsn(dbname=name)) as db:
                install(db, starter=True)
                accented = (
                    f"INSERT INTO {TABLE} (source_id, target_id, confidence_score, confidence_tier,"
                    " evidence, match_method, last_reviewed, requires_review, matcher)"
                    " VALUES ('Zoë', %s, %s, 'PROBABLE',"
                    ' \'[{"signal_name": "né", "weight": 1}]\','
                    " 'exact', now(), false, 'Müller')"
                )
                db.execute(accented, ["ß", 70])
                db.execute(accented, ["ÿ", 10])
                link = '{"source_id": "Zoë", "target_id": "ß"}'
                db.execute("SELECT linkgate.record_outcome(%s, %s, 'failure')", [TABLE, link])
                db.execute("CALL linkgate.tick()")
                db.execute("SET client_encoding = LATIN1")
                result = passes(db)
                assert (result.links, result.audit_rows, result.unsealed) == (1, 1, 0)
                tamper(db, r"UPDATE linkgate.lineage SET kind = E'\xff' WHERE id = 1")
                assert verify(db).problems[0].check == "hash"
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_with_odd_keys_and_columns_under_any_settings(db, role):
    table = '"Art Data"."Links-%s"'
    db.execute(
        f'CREATE SCHEMA "Art Data"; CREATE TABLE {table} (seen timestamptz, day date, size float8,'
        f" code bytea, price numeric, {CLAIM_COLUMNS}, PRIMARY KEY (seen, day, size, code, price))"
        " PARTITION BY HASH (day);"
        f" CREATE TABLE part PARTITION OF {table} FOR VALUES WITH (MODULUS 1, REMAINDER 0)"
    )
    deploy(db, tables={table: {"key": ["seen", "day", "size", "code", "price"]}})
    db.execute(ODD_SETTINGS)
    db.execute(
        f"INSERT INTO {table} SELECT now(), '2024-03-04', 0.1 + n, '\\x00ff', 1.50,"
        " score, 'PROBABLE',"
        """ ' [ {"weight":1e0, "signal_name":"a\\u00e9", "big": 1e5000, "big": 1e400} ] ',"""
        " 'exact', now(), false FROM (VALUES (1, 70), (2, 20)) AS claims (n, score)"
    )
    seal(db)
    auditor = role("linkgate_auditor")
    plain = passes(auditor)
    auditor.execute(ODD_SETTINGS.replace("Pacific/Chatham", "America/St_Johns"))
    assert passes(auditor) == plain
    assert (plain.links, plain.audit_rows) == (1, 1)
    tamper(db, "UPDATE part SET evidence = '[]'")
    assert "in evidence" in verify(auditor).problems[0].message


def test_the_auditor_is_not_fooled_by_functions_or_views(db, role):
    insert(db, claim(1))
    seal(db)
    tamper(db, "UPDATE linkgate.lineage SET at = now() WHERE id = 1")
    tamper(
        db,
        "CREATE FUNCTION public.encode(bytea, text) RETURNS text RETURN 'decoy';"
        " DROP VIEW linkgate.sealed_events, linkgate.policies CASCADE",
    )
    auditor = role("linkgate_auditor")
    auditor.execute("SET search_path = public, pg_catalog")
    assert [problem.event_id for problem in verify(auditor).problems] == [1, None]


def test_a_durable_block_under_a_policy_that_was_rolled_back(db):
    deploy(db, gate={"audit": "durable"})
    with db.transaction(force_rollback=True):
        set_factor(db, 0.5)
        insert(db, claim(1, 90))
    assert event_of(db, "stage")
    assert "cannot be recomputed" in passes(db).notes[0]


def test_a_writer_whose_snapshot_is_older_than_the_factor(db, dsn):
    insert(db, *map(claim, range(20)))
    record_outcomes(db, range(20), "failure")
    with connect(dsn) as writer:
        writer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute("CALL linkgate.tick()")
        insert(writer, claim(50))
        writer.execute("COMMIT")
    insert(db, claim(51))
    assert (stored(db, 50)["confidence_score"], stored(db, 51)) == (90, None)
    passes(db)


def test_a_users_trigger_that_claims_again_before_the_insert_is_logged(db):
    db.execute(
        "CREATE FUNCTION again() RETURNS trigger LANGUAGE plpgsql AS"
        f" 'BEGIN UPDATE {TABLE} SET confidence_score = 95 WHERE id = NEW.id; RETURN NULL; END';"
        f" CREATE TRIGGER again AFTER INSERT ON {TABLE} FOR EACH ROW EXECUTE FUNCTION again()"
    )
    insert(db, claim(1))
    assert stored(db)["link_version"] == 2
    passes(db)


def test_a_table_that_left_the_gate_and_came_back_with_rows(db):
    insert(db, claim(1), claim(2, requires_review=True), claim(3), claim(4))
    db.execute("SELECT linkgate.retract(%s, %s, %s)", [TABLE, Jsonb(key(4)), NOTE])
    deploy(db, tables={TABLE: None})
    db.execute(f"DELETE FROM {TABLE} WHERE source_id = 'a:3'")
    assert passes(db).links == 0
    deploy(db, tables={TABLE: {"key": ["source_id", "target_id"]}})
    upsert(db, claim(1, 95), claim(2, 20), claim(3))
    result = passes(db)
    assert (result.links, result.unadopted) == (3, 1)
    assert result.notes[0].startswith(f"1 rows of {TABLE} are not adopted")
    tamper(db, f"UPDATE {TABLE} SET link_legacy = false WHERE link_stamp IS NULL")  # publishes it
    assert "no event put it there" in verify(db).problems[0].message


def test_through_adoption_and_the_review_of_legacy_rows(db, cli):
    deploy(db, tables={TABLE: None})
    huge = f"UPDATE {TABLE} SET evidence = '[1e9999]' WHERE source_id = 'a:5'"
    insert(db, claim(1), claim(2, 30), claim(3, 999), claim(4, evidence=None), claim(5), claim(6))
    db.execute(huge)
    deploy(db, tables={TABLE: {"key": ["source_id", "target_id"]}})
    upsert(db, claim(6, 20))
    assert passes(db).unadopted == 6
    assert cli("adopt", TABLE).exit_code == 0
    assert (passes(db).unadopted, passes(db).notes) == (0, [])
    for action, n in (("approve", 2), ("reject", 3), ("reject", 6)):
        db.execute(f"SELECT linkgate.{action}(%s, %s)", [item_of(db, n), NOTE])
    upsert(db, claim(4))
    assert passes(db).links == 5

    for damage, said in (
        (huge.replace("1e9999", "1e9998"), "in evidence"),
        (f"UPDATE {TABLE} SET link_legacy = false WHERE source_id = 'a:3'", "in link_legacy"),
        (f"INSERT INTO {TABLE} (source_id, target_id) VALUES ('a', 'b')", "no event put it"),
    ):
        with undone(db):
            tamper(db, damage)
            assert said in verify(db).problems[0].message


def test_after_trials_corrections_imports_rescoring_and_promotion(db, cli, server, template):
    site_key = Ed25519PrivateKey.generate()
    sites = {"london": {"public_key": federation.public_key(site_key)}}
    deploy(db, matchers={"m": {}}, federation={"sites": sites})
    insert(db, *(claim(n, matcher="m") for n in range(12)))
    insert(db, claim(20, evidence=[{"signal_name": "guess", "weight": 1, "source": "inference"}]))
    db.execute("SELECT linkgate.promote(%s, %s, %s)", [TABLE, Jsonb(key(20)), NOTE])
    for action in ("retract", "reinstate"):
        db.execute(f"SELECT linkgate.{action}(%s, %s, %s)", [TABLE, Jsonb(key(11)), NOTE])
    trial = {"key": key(30), "outcome": "failure", "trial": {"matcher": "m", "claimed_score": 90}}
    db.execute("SELECT linkgate.record_outcomes(%s, %s)", [TABLE, Jsonb([trial])])
    with temporary_database(server, template) as other, connect(other) as london:
        insert(london, *(claim(n, matcher="m") for n in range(10)))
        record_outcomes(london, range(10), "partial")
        london.execute("CALL linkgate.tick()")
        federation.share(london, "london", site_key, db)
        passes(london)
    for word in ("success", "partial"):
        record_outcomes(db, range(6), word)
        db.execute("CALL linkgate.tick()")
    assert cli("rescore", "--table", TABLE).exit_code == 0
    db.execute("SELECT linkgate.approve(%s, %s)", [item_of(db, 0), NOTE])
    assert stored(db, 0)["confidence_score"] < 90
    assert passes(db).notes == []


def test_row_level_security_is_reported_only_where_it_can_hide_rows(db, role):
    insert(db, claim(1), claim(2))
    auditor = role("linkgate_auditor")
    db.execute(f"ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY")
    assert (passes(auditor).links, passes(auditor).notes) == (2, [])
    db.execute(f"CREATE POLICY tenant ON {TABLE} AS RESTRICTIVE USING (source_id = 'a:1')")
    assert "1 of its logged links were not seen" in passes(auditor).notes[0]
    assert passes(db).notes == []


def test_a_table_rewritten_after_the_snapshot_was_taken(db, dsn):
    insert(db, claim(1))
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pid = %s"
    with connect(dsn) as auditor, ThreadPoolExecutor(1) as pool:
        pid = auditor.info.backend_pid
        with db.transaction():
            tamper(db, f"ALTER TABLE {TABLE} ADD COLUMN draw float8 DEFAULT random()")
            result = pool.submit(passes, auditor)
            while not scalar(db, waiting, [pid]) and not result.done():
                pass
        assert result.result().links == 1
