import csv
import json
import threading
import time

import pytest

from linkgate.database import connect, scalar
from linkgate.loading import claims as loading
from linkgate.loading.repeats import RepeatedClaims
from tests.support.links import (
    ONE_SIGNAL,
    TABLE,
    audit,
    claim,
    deploy,
    events,
    key,
    queue,
    stored,
    submit,
    upsert,
)
from tests.support.logins import login


def lines(*links):
    return "".join((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in links)


def unstamped(*args, **fields):
    link = claim(*args, **fields)
    return {name: link[name] for name in link if name not in ("last_reviewed", "requires_review")}


@pytest.fixture
def load(cli):
    def run(text, *options, table=TABLE, exit_code=0):
        result = cli("load", "-", "--table", table, "--json", *options, input=text)
        assert (result.exit_code, result.stdout[:1]) == (exit_code, "{"), result.output
        summary = json.loads(result.stdout)
        counts = {row["reason"] or row["status"]: row["rows"] for row in summary["results"]}
        assert sum(counts.values()) == summary["rows"]
        return counts

    return run


@pytest.fixture
def repeats_sent(monkeypatch):
    """The staging functions are public, and other callers do give them a key twice."""
    monkeypatch.setattr(RepeatedClaims, "link", lambda _, row: str(row.line).encode())


@pytest.mark.parametrize("on_block", ["skip", "reject"])
def test_a_plain_writer_loads_and_every_row_is_accounted_for(db, load, role, tmp_path, on_block):
    deploy(db, tables={TABLE: {"on_block": on_block}})
    upsert(db, claim(4))
    text = lines(
        unstamped(1), "{broken", unstamped(2, 30), unstamped(4, 60), unstamped(3, evidence=[])
    )
    rejects = tmp_path / "rejects.csv"
    options = ("--dsn", login(role("writer")), "--rejects", rejects, "--run", "night 1")

    counts = load(text, *options, exit_code=1)

    reasons = ["unreadable", "speculative", "score_drop", "empty_evidence"]
    assert counts == dict.fromkeys(["passed", *reasons], 1)
    assert [stored(db, n)["confidence_score"] for n in (1, 4)] == [90, 90]
    kept = list(csv.DictReader(rejects.read_text("utf-8-sig").splitlines()))
    assert [row["linkgate_line"] for row in kept] == ["2", "3", "4", "5"]
    assert [row["linkgate_reason"].partition(":")[0] for row in kept] == reasons
    assert [event["body"]["run"] for event in events(db, "application")[1:]] == ["night 1"]


@pytest.mark.usefixtures("repeats_sent")
def test_a_dry_run_writes_nothing_and_agrees_with_the_real_one(db, load, monkeypatch):
    monkeypatch.setattr(loading, "BATCH_ROWS", 3)
    db.execute(f"ALTER TABLE {TABLE} ALTER match_method SET DEFAULT 'exact'")
    upsert(db, claim(1), claim(2), claim(3))
    db.execute("SELECT linkgate.retract(%s, %s, 'wrong')", [TABLE, json.dumps(key(3))])
    text = lines(
        *(claim(1, 60), claim(2, evidence=ONE_SIGNAL), claim(3), claim(4, 95), claim(4, 70)),
        *(claim(5, 20), claim(1), claim(4, 95), claim(5, match_method=None), claim(6, 150)),
        claim(7, last_reviewed="2001-01-01"),
    )
    size = "SELECT last_value FROM linkgate.event_ids"
    before = scalar(db, size)

    rehearsed = load(text, "--dry-run")

    assert scalar(db, size) == before
    assert rehearsed == {
        "passed": 2,
        "score_drop": 2,
        "pending_review": 2,
        "invalid_fields": 2,
        "verified_downgrade": 1,
        "retracted": 1,
        "speculative": 1,
    }
    assert load(text) == rehearsed


@pytest.mark.parametrize("durability", ["durable", "transactional"])
def test_rows_that_the_table_refuses_lose_no_other(db, load, role, durability):
    deploy(db, gate={"audit": durability})
    db.execute(f"""
        CREATE TABLE db2.owners (name text PRIMARY KEY);
        ALTER TABLE {TABLE} ADD rank smallint CHECK (rank > 0), ADD team text,
            ADD owner text REFERENCES db2.owners DEFERRABLE INITIALLY DEFERRED;
        ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY;
        CREATE POLICY ours ON {TABLE} USING (team IS DISTINCT FROM 'theirs')""")
    links = [claim(n, 30 if n % 3 == 0 else 90, rank=1, team="ours") for n in range(60)]
    links[10]["rank"], links[20]["rank"] = 0, 99999
    links[40]["team"], links[50]["owner"] = "theirs", "nobody"

    counts = load(lines(*links), "--dsn", login(role("writer")), exit_code=1)

    assert counts == {"passed": 36, "speculative": 20, "refused_by_table": 3, "wrong_type": 1}
    assert scalar(db, f"SELECT count(*) FROM {TABLE}") == len(events(db, "application")) == 36
    assert len(audit(db)) == 20


def test_a_missing_right_or_table_stops_the_load(db, cli, role):
    writer = role("writer")
    db.execute(f"REVOKE UPDATE ON {TABLE} FROM {writer.info.user}")
    db.execute(f"ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY; CREATE TABLE db2.other ()")
    for table, connection, code, message in [
        (TABLE, writer, 3, "permission denied"),
        (TABLE, role("linkgate_reader"), 3, "Ask for INSERT"),
        ("db2.none", db, 2, "There is no table"),
        ("db2.other", db, 2, "does not guard"),
    ]:
        dsn = () if connection is db else ("--dsn", login(connection))
        result = cli("load", "-", "--table", table, *dsn, input=lines(claim()))
        assert (result.exit_code, message in result.stderr) == (code, True), result.output


def test_blanks_keep_what_is_stored_and_defaults_fill_new_rows(db, load):
    db.execute(f"ALTER TABLE {TABLE} ADD note text DEFAULT 'new', ADD seen date")
    load(lines(claim(1, note="mine", seen="2020-02-03", id=77)))

    load(lines(claim(1, note="", seen="2021-01-01"), claim(2, note=None), claim(3, note="three")))

    assert [stored(db, n)["note"] for n in (1, 2, 3)] == ["mine", "new", "three"]
    assert (stored(db)["seen"].year, stored(db)["id"]) == (2021, 1)
    load(lines(claim(1, note="")), "--clear-blanks")
    assert (stored(db)["note"], stored(db)["seen"].year) == (None, 2021)


@pytest.mark.usefixtures("repeats_sent")
def test_a_table_with_its_own_names_and_types(db, load):
    db.execute("""
        CREATE SCHEMA "Art Data";
        CREATE TYPE "Art Data".kind AS ENUM ('work', 'artist');
        CREATE TABLE "Art Data"."Links %s" (
            "Left" bigint, kind "Art Data".kind, day date, conf smallint, confidence_tier text,
            evidence json, match_method text, last_reviewed timestamptz, requires_review boolean,
            PRIMARY KEY ("Left", kind, day))""")
    table = '"Art Data"."Links %s"'
    columns = {"confidence_score": "conf"}
    deploy(db, tables={table: {"key": ["Left", "kind", "day"], "columns": columns}})
    text = "left;Kind;day;conf;a;b\n007;work;25.04.2026;95;1;1\n7;work;2026-04-25;60;1;1\n"
    options = ("--signal", "a", "--signal", "b", "--derive-tier", "--default", "match_method=fuzzy")

    for dry_run in (["--dry-run"], []):
        assert load(text, *options, *dry_run, table=table) == {"passed": 1, "score_drop": 1}
    assert load(text, *options, "--dry-run", table=table) == {"pending_review": 2}


def test_an_interrupted_load_is_safe_to_run_again(db, cli, load, monkeypatch):
    monkeypatch.setattr(loading, "BATCH_ROWS", 10)
    db.execute(f"""
        CREATE FUNCTION db2.die() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NEW; END';
        CREATE TRIGGER die AFTER INSERT ON {TABLE} FOR EACH ROW
            WHEN (NEW.source_id = 'a:25') EXECUTE FUNCTION db2.die()""")
    text = lines(*map(unstamped, range(40)))

    result = cli("load", "-", "--table", TABLE, input=text)

    assert result.exit_code == 3
    assert "Stopped after 20 of 40 rows" in result.stderr
    db.execute(f"DROP TRIGGER die ON {TABLE}")
    assert load(text) == {"passed": 40}
    assert len(events(db, "application")) == 40
    assert queue(db) == []


def test_a_deadlock_is_retried(db, dsn, load):
    upsert(db, claim(1, 80), claim(2, 80))
    counts = {}
    loader = threading.Thread(target=lambda: counts.update(load(lines(claim(1), claim(2)))))
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with connect(dsn) as rival, rival.transaction():
        rival.execute("SET deadlock_timeout = '1min'")  # so that the load is the one to give way
        submit(rival, claim(2, 85))
        loader.start()
        while loader.is_alive() and not scalar(db, waiting):
            time.sleep(0.01)
        submit(rival, claim(1, 85))
    loader.join()

    assert counts == {"passed": 2}
    assert [stored(db, n)["confidence_score"] for n in (1, 2)] == [90, 90]


def test_a_reviewer_loads_outcomes(db, cli, role, tmp_path):
    upsert(db, claim(1), claim(2))
    text = "Source ID;Target ID;Outcome\na:1;b:1; Yes\na:2;b:2;FAILURE\na:9;b:9;no\na:1;b:1;eh\n"
    command = ("outcomes", "-", "--table", TABLE, "--dsn", login(role("linkgate_reviewer")))

    rehearsed = cli(*command, "--dry-run", "--json", input=text)
    assert events(db, "outcome") == []
    result = cli(*command, "--json", "--rejects", tmp_path / "r.jsonl", input=text)

    assert result.exit_code == 1
    assert json.loads(result.stdout)["results"] == json.loads(rehearsed.stdout)["results"]
    recorded = sorted(events(db, "outcome"), key=lambda event: event["link_key"]["source_id"])
    assert [event["body"]["outcome"] for event in recorded] == ["success", "failure"]
    kept = map(json.loads, (tmp_path / "r.jsonl").read_text().splitlines())
    assert [row["linkgate_line"] for row in kept] == [4, 5]
    assert "unchanged" in cli(*command, input=text).stdout


def test_a_trial_tightens_a_matcher_before_its_first_write(db, cli):
    deploy(db, matchers={"novice": {}})
    rows = "".join(f"x{n},y{n},90,failure\n" for n in range(40))
    text = f"source_id,target_id,confidence_score,outcome\n{rows}"

    result = cli("outcomes", "-", "--table", TABLE, "--trial", "--matcher", "novice", input=text)

    assert result.exit_code == 0
    assert submit(db, claim(matcher="novice"))["reason"] == "speculative"
