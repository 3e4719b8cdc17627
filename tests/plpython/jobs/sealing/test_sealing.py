from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors

from linkgate.audit import sealing
from linkgate.audit.verify import verify
from linkgate.database import connect, scalar
from linkgate.plpython.rules.lineage.merkle import root_of
from tests.support.links import claim, insert
from tests.support.logs import append_plain_events, event_of, record_outcomes, seal, tamper

BROKEN_SEALS = """
    SELECT count(*) FROM (
        SELECT *, lag(hash, 1, decode(repeat('00', 32), 'hex')) OVER (ORDER BY number) AS before
        FROM linkgate.seals) AS seal
    WHERE previous <> before OR hash <> sha256(convert_to(concat_ws(chr(10),
        number, (extract(epoch FROM sealed_at) * 1000000)::int8, first_leaf, tree_size, event_ids,
        encode(root, 'hex'), encode(previous, 'hex')), 'UTF8'))
"""


def is_sealed(db, id):
    return scalar(db, "SELECT count(*) FROM linkgate.seal_of(%s)", [id]) == 1


def test_seals_are_bounded_and_give_the_root_of_their_leaves(db):
    for count in (1, 255, 9000, 3):
        append_plain_events(db, count)
        db.execute("SELECT nextval('linkgate.event_ids')")  # the gap that a rollback leaves
        result = seal(db)
    leaves = db.execute(
        "SELECT leaf_index, hash FROM linkgate.sealed_events"
        " JOIN linkgate.lineage ON id = event_id ORDER BY leaf_index"
    ).fetchall()
    assert [index for index, _ in leaves] == list(range(verify(db).events))
    assert result["root"] == root_of(b"".join(hash for _, hash in leaves)).hex()
    assert scalar(db, "SELECT max(tree_size - first_leaf) FROM linkgate.seals") == 4096
    assert scalar(db, "SELECT count(*) FROM linkgate.tree_nodes") < len(leaves) / 128
    assert seal(db) == {**result, "events": 0, "seals": 0}
    assert verify(db).ok


def test_seal_of_agrees_with_the_view_across_gaps(history):
    assert not scalar(
        history,
        "SELECT count(*) FROM linkgate.sealed_events AS listed"
        " LEFT JOIN linkgate.seal_of(event_id) AS found ON true"
        " WHERE (listed.seal, listed.leaf_index) IS DISTINCT FROM (found.seal, found.leaf_index)",
    )
    assert not is_sealed(history, 10**9)


def test_sql_alone_recomputes_the_chain_under_any_settings(db):
    db.execute("SET TimeZone = 'Asia/Kathmandu'; SET DateStyle = 'SQL, DMY'")
    db.execute("SET bytea_output = escape")
    for n in range(3):
        insert(db, claim(n))
        seal(db)
    db.execute("RESET ALL")
    assert scalar(db, BROKEN_SEALS) == 0
    tamper(db, "UPDATE linkgate.seals SET sealed_at = now() WHERE number = 2")
    assert scalar(db, BROKEN_SEALS) == 1


def test_an_event_that_commits_late_is_sealed_late_and_nobody_waits(db, dsn):
    db.execute("SET lock_timeout = '2s'")
    with connect(dsn) as slow:
        with slow.transaction():
            insert(slow, claim(1))
            insert(db, claim(2))
            seal(db)
        early, late = event_of(db, "application", 1), event_of(db, "application", 2)
        assert (is_sealed(db, early), is_sealed(db, late)) == (False, True)
        with slow.transaction():
            assert seal(slow)["events"] == 1
            insert(db, claim(3))
    order = db.execute("SELECT event_id FROM linkgate.sealed_events ORDER BY leaf_index").fetchall()
    assert order[-2:] == [(late,), (early,)]
    result = verify(db)
    assert (result.ok, result.unsealed) == (True, 1)


def test_sealers_at_once_never_fork(db, dsn):
    def write_and_seal(_):
        with connect(dsn) as connection:
            connection.execute("SET default_transaction_isolation = 'repeatable read'")
            for _ in range(15):
                append_plain_events(connection, 40)
                sealing.seal(connection)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write_and_seal, range(3)))
    result = verify(db)
    assert (result.problems, result.unsealed, result.tree_size) == ([], 0, result.events)


def test_a_sealer_with_an_old_snapshot_fails_rather_than_forks(db, dsn):
    with connect(dsn) as stale:
        stale.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM linkgate.seals")
        seal(db)
        with pytest.raises(errors.SerializationFailure):
            seal(stale)


def test_max_events_ends_a_call_early_and_the_command_goes_on(db, cli, monkeypatch):
    append_plain_events(db, 13_000)
    assert scalar(db, "SELECT linkgate.seal(1)")["seals"] == 1
    with pytest.raises(errors.InvalidParameterValue):
        db.execute("SELECT linkgate.seal(0)")
    monkeypatch.setattr(sealing, "EVENTS_PER_TRANSACTION", 10)
    assert "Sealed " in cli("seal").stdout
    assert scalar(db, "SELECT count(*) FROM linkgate.unsealed") == 0


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE linkgate.lineage SET hash = sha256(hash)",
        "DELETE FROM linkgate.lineage WHERE id = (SELECT max(id) FROM linkgate.lineage)",
        "DELETE FROM linkgate.lineage WHERE kind = 'intake'",
        "DELETE FROM linkgate.tree_nodes",
        "INSERT INTO linkgate.unsealed VALUES (1, '{1}')",
    ],
)
def test_the_sealer_refuses_to_build_on_damage(history, damage):
    append_plain_events(history, 2)
    tamper(history, damage)
    with pytest.raises(psycopg.Error, match="linkgate verify") as refusal:
        seal(history)
    assert refusal.value.sqlstate == "LG004"


@pytest.mark.parametrize("table", ["seals", "tree_nodes"])
@pytest.mark.parametrize("change", ["UPDATE {} SET hash = ''", "DELETE FROM {}", "TRUNCATE {}"])
def test_seals_and_nodes_are_append_only(history, table, change):
    with pytest.raises(psycopg.Error, match="append-only"):
        history.execute(change.format(f"linkgate.{table}"))


def test_only_an_admin_seals_or_ticks(role):
    auditor = role("linkgate_auditor")
    for statement in ("SELECT linkgate.seal()", "CALL linkgate.tick()"):
        with pytest.raises(errors.InsufficientPrivilege):
            auditor.execute(statement)
        role("linkgate_admin").execute(statement)
    assert is_sealed(auditor, 1)


def test_a_tick_seals_though_calibration_is_locked_out_and_then_catches_up(db, dsn):
    insert(db, *map(claim, range(20)))
    record_outcomes(db, range(20), "failure")
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    with connect(dsn) as deployer, deployer.transaction():
        deployer.execute("SELECT FROM linkgate.locks WHERE name <> 'seals' FOR UPDATE")
        db.execute("CALL linkgate.tick()")
    assert [notice.partition(":")[0] for notice in notices] == ["linkgate did not calibrate"]
    assert is_sealed(db, event_of(db, "outcome"))
    db.execute("CALL linkgate.tick()")
    assert event_of(db, "factor") > event_of(db, "outcome")
    assert is_sealed(db, event_of(db, "factor"))


def test_a_tick_seals_though_calibration_fails(db):
    db.execute("INSERT INTO linkgate.outcome_inbox VALUES (999999, now(), '', 0, true, false)")
    db.execute("CALL linkgate.tick()")
    assert is_sealed(db, 1)
