import json
import pickle
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import psycopg
import pytest

import linkgate
from linkgate.database import scalar
from tests.support.links import TABLE, audit, claim, deploy, events, insert, key, stored
from tests.support.logins import login


def test_importing_the_package_loads_no_driver():
    code = "import sys, linkgate; assert 'psycopg' not in sys.modules; linkgate.submit"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_callers_cursors_and_transaction_are_left_alone(db, dsn):
    options = {"row_factory": psycopg.rows.dict_row, "cursor_factory": psycopg.RawCursor}
    evidence = [{"signal_name": "name", "weight": Decimal("0.5")}]
    link = claim(1, 70, last_reviewed=datetime.now(UTC), evidence=evidence)
    with psycopg.connect(dsn, **options) as connection:
        assert linkgate.check(connection, TABLE, link).passed
        connection.rollback()
        assert linkgate.submit(connection, TABLE, link, run="undone").score == 70
        connection.rollback()
        assert stored(db) is None

        connection.execute("SET linkgate.run = 'outer'")
        reports = linkgate.submit_many(connection, TABLE, map(claim, (1, 2)), run="inner")
        linkgate.submit(connection, TABLE, claim(3))
        recorded = linkgate.record_outcome(connection, TABLE, key(1), "yes")

    assert [report.key for report in reports] == [key(1), key(2)]
    assert [e["body"]["run"] for e in events(db, "application")] == ["inner", "inner", "outer"]
    assert (recorded.status, recorded.outcome) == ("recorded", "success")


def test_a_block_can_be_raised_and_a_hold_is_not(db):
    assert linkgate.submit(db, TABLE, claim()).raise_if_blocked().tier == "VERIFIED"
    assert linkgate.submit(db, TABLE, claim(1, 60)).raise_if_blocked().review_item
    assert linkgate.check(db, TABLE, claim(2, 20)).reason == "speculative"
    assert len(audit(db)) == 1
    with pytest.raises(linkgate.Blocked, match="match_method") as raised:
        linkgate.submit(db, TABLE, claim(2, match_method="guess")).raise_if_blocked()
    assert pickle.loads(pickle.dumps(raised.value)).report.reason == "invalid_fields"

    deploy(db, tables={TABLE: {"on_block": "reject"}})
    with pytest.raises(psycopg.IntegrityError) as blocked:
        insert(db, claim(2, 20))
    with pytest.raises(psycopg.IntegrityError) as duplicate:
        insert(db, claim(1))
    assert linkgate.Blocked.from_error(blocked.value).report.key == key(2)
    assert linkgate.Blocked.from_error(duplicate.value) is None


def test_a_writer_asks_about_its_own_run(db, cli, role):
    writer, links = role("writer"), [claim(1), claim(2, 20), claim(3, 20), claim(1, 60)]
    linkgate.submit_many(writer, TABLE, links, run="night")
    linkgate.submit(role("writer"), TABLE, claim(4), run="night")
    linkgate.submit(writer, TABLE, claim(5))
    linkgate.submit(writer, TABLE, claim(5), run="repeat")

    def counts(connection, run="night", **options):
        found = linkgate.run_summary(connection, run, **options)
        return {each.reason: each.decisions for each in found}

    assert counts(writer) == {None: 1, "speculative": 2, "score_drop": 1}
    assert counts(role("linkgate_auditor"))[None] == 2
    assert counts(writer, "repeat") == counts(writer, since=scalar(db, "SELECT now()")) == {}
    command = ("decisions", "--run", "night", "--dsn", login(writer))
    assert "held  score_drop" in cli(*command).stdout
    listed = json.loads(cli(*command, "--reason", "speculative", "--json").stdout)
    assert [each["link_key"] for each in listed] == [key(2), key(3)]


def test_a_frames_values_mean_what_they_do_in_pandas(db):
    evidence = np.array([{"signal_name": "name", "weight": np.float32(0.5)}])
    frame = pd.DataFrame([claim(n, 70) for n in range(3)]).assign(
        target_id=[7, None, 9],
        matcher=pd.array(["m", "m", None], "string"),
        evidence=[evidence] * 3,
        last_reviewed=pd.Timestamp.now("UTC"),
    )
    reports = linkgate.submit_many(db, TABLE, frame.to_dict("records"))
    assert [report.reason for report in reports] == [None, "invalid_fields", None]
    kept = db.execute(f"SELECT target_id, matcher FROM {TABLE} ORDER BY 1").fetchall()
    assert kept == [("7", "m"), ("9", None)]
    assert linkgate.check(db, TABLE, dict(frame.iloc[2])).passed
