import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.types.json import Jsonb

from linkgate.audit.checkpoints import write_checkpoint
from linkgate.audit.prove import prove_consistency, prove_inclusion
from linkgate.audit.verify import verify
from linkgate.database import connect, scalar
from linkgate.errors import Refused
from linkgate.retention.erase import erase
from linkgate.worker.db1 import deliver
from tests.support.clusters import until
from tests.support.histories import decide, record
from tests.support.links import TABLE, TWO_SIGNALS, claim, deploy, insert, stored, submit
from tests.support.logs import event_of, seal
from tests.support.retention import as_json, dump, read_everything, rows_of, verified

SURNAME = "quenneville"


def test_the_name_leaves_the_whole_database_and_all_else_works(
    server, dsn, db, cli, name, signing_key, tmp_path
):
    before = write_checkpoint(db, signing_key, tmp_path).checkpoint
    factors = rows_of(db, "linkgate.factor_history")
    assert SURNAME in dump(server, dsn).lower()
    words = ["erase", "--table", TABLE, "--record", name, "-m", f"{name} asked", "--json"]
    planned = as_json(cli(*words, "--dry-run"))
    assert not event_of(db, "erasure")
    done = as_json(cli(*words, "--yes"))
    assert done == planned | {"dry_run": False, "event_id": event_of(db, "erasure")}
    assert (done["links"], done["stored"], done["rows_left"], done["events_left"]) == (9, 5, 0, [])

    assert SURNAME not in dump(server, dsn).lower()
    result = verified(db, tmp_path, [before])
    assert (result.erasures, result.erased, result.redacted) == (
        1,
        done["erased"],
        done["redacted"],
    )
    assert verify(db, since=before).ok
    assert rows_of(db, "linkgate.factor_history") == factors
    read_everything(db, cli, tmp_path, TABLE)
    assert as_json(cli(*words, "--yes"))["event_id"] is None

    # What spoke of her is still there to be decided, and calibration goes on over her pairs.
    assert stored(db, 601)["evidence"][2]["signal_name"] == "via [erased]"
    assert decide(db, "approve", 603)["link"] == "moved to DB1"
    decide(db, "reinstate", 605)
    record(db, dict.fromkeys([601, 602, *range(180, 260)], "failure"))
    db.execute("CALL linkgate.tick()")
    assert submit(db, claim(503, source_id=name))["reason"] == "speculative"  # not retracted
    verified(db, tmp_path, [before])


def test_proofs_work_for_all_but_what_was_erased(db, name, signing_key, tmp_path):
    old = write_checkpoint(db, signing_key, tmp_path).checkpoint
    hers, kept = event_of(db, "application", 601) - 1, event_of(db, "application", 1)
    erasure = erase(db, TABLE, name, "asked").event_id
    new = write_checkpoint(db, signing_key, tmp_path).checkpoint
    assert prove_inclusion(db, kept, old).holds()
    assert prove_inclusion(db, erasure, new).holds()
    assert prove_consistency(db, old, new).holds()
    with pytest.raises(Refused, match=f"Event {erasure} erased content"):
        prove_inclusion(db, hers, old)


def test_an_event_can_lose_two_names(server, dsn, db, name, tmp_path):
    both = [{"signal_name": f"{name} and a:1", "weight": 0.5}, *TWO_SIGNALS]
    insert(db, claim(700, evidence=both), claim(701, 10, evidence=both))
    erase(db, TABLE, name, "asked")
    erase(db, TABLE, "a:1", "asked")
    assert stored(db, 700)["evidence"][0]["signal_name"] == "[erased] and [erased]"
    assert stored(db, 1) is None
    assert stored(db, 100) is not None
    assert verified(db, tmp_path).erasures == 2


def test_a_longer_id_that_holds_the_name_is_another_record(db, name, tmp_path):
    junior = f"{name} Jr"
    evidence = [{"signal_name": junior, "weight": 0.5}, *TWO_SIGNALS]
    insert(db, claim(1, source_id=junior, evidence=evidence), claim(2, 10, source_id=junior))
    his = "(SELECT * FROM linkgate.lineage WHERE link_key ->> 'source_id' LIKE '% Jr')"
    before = rows_of(db, his)
    erase(db, TABLE, name, "asked")
    assert rows_of(db, his) == before
    verified(db, tmp_path)


def test_a_number_at_both_ends_needs_its_column(db, cli, tmp_path):
    insert(db, claim(source_id="90", target_id="7"), claim(source_id="8", target_id="90"))
    words = ["erase", "--table", TABLE, "-m", "asked", "--yes", "--record"]
    refused = cli(*words, 90)
    assert refused.exit_code == 2
    assert """--record '{"source_id":"90"}'""" in refused.output
    done = as_json(cli(*words, '{"source_id": 90}', "--json"))
    assert (done["links"], done["redacted"], done["searched_text"]) == (1, 0, False)
    assert scalar(db, f"SELECT count(*) FROM {TABLE} WHERE target_id = '90'") == 1
    verified(db, tmp_path)


def test_it_says_what_it_left(db, cli, name):
    db.execute(f"ALTER TABLE {TABLE} ADD remark text")
    db.execute(f"UPDATE {TABLE} SET remark = %s WHERE source_id = 'a:1'", [f"see {name}"])
    insert(db, claim(source_id=name), table="db2.identity_matches")
    db.execute(
        "SELECT linkgate.detach(%(table)s, %(note)s), linkgate.attach(%(table)s, 'done')",
        {"table": TABLE, "note": f"for {name}"},
    )
    said = cli("erase", "--table", TABLE, "--record", name, "-m", "asked", input="y\n").output
    assert "the id in 1 rows of other links" in said
    assert "1 application events of db2.identity_matches. Erase it there too." in said
    assert f"1 guard events of {TABLE}." in said
    assert "backups" in said


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["--record", " ", "--yes"], 2, "names no record"),
        (["--record", '{"id": 1}', "--yes"], 2, "names no record"),
        (["--record", "a:1", "--yes", "-m", " "], 2, "note is missing"),
        (["--record", "a:1", "--yes", "--table", "db2.other"], 2, "never been guarded"),
        (["--record", "a:1", "--json"], 2, "--yes"),
        (["--record", "a:1"], 1, "Aborted"),
        (["--record", "nobody.*", "--yes"], 0, "nothing to erase"),
    ],
)
def test_nothing_goes_by_mistake(db, cli, words, code, message):
    result = cli("erase", "--table", TABLE, "-m", "asked", *words, input="n\n")
    assert (result.exit_code, message in result.output) == (code, True), result.output
    assert not event_of(db, "erasure")


def test_it_takes_an_admin_and_opens_the_log_to_nobody(db, role, name):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        erase(role("linkgate_reviewer"), TABLE, name, "asked")
    assert erase(role("linkgate_admin"), TABLE, name, "asked").event_id
    for user in ("NONE", "linkgate_owner"):
        for statement in (
            "UPDATE linkgate.lineage SET body = '{}'",
            "DELETE FROM linkgate.confidence_audit",
        ):
            erasing = f"""SELECT linkgate.erase('{TABLE}', '"a:1"', 'asked')"""
            with pytest.raises(psycopg.Error, match="append-only"):
                db.execute(f"{erasing}; SET LOCAL ROLE {user}; {statement}")


def test_a_separate_db1_follows(server, db, cli, name, empty_database):
    with connect(empty_database) as db1:
        deliver(db, db1)
        claims = scalar(db1, "SELECT count(*) FROM linkgate_db1.claims")
        assert SURNAME in dump(server, empty_database).lower()
        words = ["--table", TABLE, "--record", name, "-m", "asked", "--db1-dsn", empty_database]
        as_json(cli("erase", *words, "--yes", "--json"))
        assert SURNAME not in dump(server, empty_database).lower()
        assert scalar(db1, "SELECT count(*) FROM linkgate_db1.claims") == claims - 1


def test_a_bundle_that_was_cut_can_be_written_again(db, name, tmp_path):
    db.execute("SELECT linkgate.cut_bundle('here')")
    payload = "SELECT linkgate.bundle_payload('here', 1)"
    before = scalar(db, payload)
    erase(db, TABLE, name, "asked")
    assert scalar(db, payload) == before
    verified(db, tmp_path)


def test_a_table_that_left_the_gate_loses_the_events(db, name, tmp_path):
    deploy(db, tables={TABLE: None})
    assert erase(db, TABLE, name, "asked").links == 9
    assert SURNAME not in str(rows_of(db, "linkgate.lineage")).lower()
    verified(db, tmp_path)


def test_it_waits_for_a_writer_and_takes_that_claim_too(server, dsn, db, name, tmp_path):
    with connect(dsn) as writer, connect(dsn) as eraser, ThreadPoolExecutor() as pool:
        with writer.transaction():
            insert(writer, claim(800, source_id=name), claim(801))
            insert(db, claim(802))
            seal(db)
            erasing = pool.submit(erase, eraser, TABLE, name, "asked")
            until(lambda: scalar(db, "SELECT count(*) FROM pg_locks WHERE NOT granted"))
        assert erasing.result().links == 10
    assert SURNAME not in dump(server, dsn).lower()
    verified(db, tmp_path)


def test_an_old_snapshot_cannot_copy_the_key_back(dsn, db, name):
    with connect(dsn) as late:
        late.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM linkgate.lineage")
        erase(db, TABLE, name, "asked")
        key = Jsonb({"source_id": name, "target_id": "b:501"})
        with pytest.raises(psycopg.errors.SerializationFailure):
            late.execute("SELECT linkgate.record_outcome(%s, %s, 'success')", [TABLE, key])
        late.rollback()


def test_a_session_that_dies_before_its_commit_changes_nothing(dsn, db, name, tmp_path):
    before = rows_of(db, "linkgate.lineage")
    with connect(dsn) as dying:
        dying.execute("BEGIN")
        dying.execute("SELECT linkgate.erase(%s, %s, 'asked')", [TABLE, json.dumps(name)])
        dying.close()
    assert rows_of(db, "linkgate.lineage") == before
    assert erase(db, TABLE, name, "asked").links == 9
    verified(db, tmp_path)
