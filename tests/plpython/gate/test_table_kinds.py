"""Each kind of table goes through every path of the gate, with ordinary roles and odd settings."""

import json
from dataclasses import astuple

import psycopg
import pytest

from linkgate.audit.verify import verify
from linkgate.database import scalar
from linkgate.plpython.rules.link_keys import literal, quote
from linkgate.plpython.rules.policy import parse
from linkgate.policy.plan import plan
from linkgate.policy.sweeps import adopt, rescore
from linkgate.policy.versions import read_version
from tests.support.kinds import KINDS, ODD_SESSION
from tests.support.links import (
    TABLE,
    TWO_SIGNALS,
    claim,
    deploy,
    events,
    insert,
    queue,
    set_factor,
    stored,
)

WEAK = [{**signal, "source": "inference"} for signal in TWO_SIGNALS]


class Links:
    """Sends no parameters, because names may hold percent signs."""

    def __init__(self, kind, db, writer):
        self.kind, self.db, self.writer = kind, db, writer

    def column(self, field):
        return quote(self.kind.columns.get(field, field))

    def link(self, n, score, **fields):
        values = list(claim(n, score, **fields).items())[2:]
        return self.kind.key(n) | {self.kind.columns.get(f, f): value for f, value in values}

    def values(self, link):
        texts = (each if isinstance(each, str) else json.dumps(each) for each in link.values())
        return [literal(text) for text in texts]

    def insert(self, n, score, upsert=False, **fields):
        link = self.link(n, score, **fields)
        table = self.kind.writes_to(n) if self.kind.writes_to else self.kind.table
        sql = f"INSERT INTO {table} ({', '.join(map(quote, link))})"
        sql += f" VALUES ({', '.join(self.values(link))})"
        if upsert:
            key = self.kind.key(n)
            sets = (f"{quote(name)} = EXCLUDED.{quote(name)}" for name in link if name not in key)
            sql += f" ON CONFLICT ({', '.join(map(quote, key))}) DO UPDATE SET {', '.join(sets)}"
        return self.writer.execute(sql).rowcount

    def call(self, connection, function, document, *more):
        arguments = map(literal, [self.kind.table, json.dumps(document), *more])
        return scalar(connection, f"SELECT linkgate.{function}({', '.join(arguments)})")

    def read(self, n, what):
        key = self.kind.key(n)
        match = " AND ".join(
            f"({quote(name)})::text = (jsonb_populate_record(t, {literal(json.dumps(key))}))"
            f".{quote(name)}::text"
            for name in key
        )
        return scalar(self.db, f"SELECT {what} FROM {self.kind.table} AS t WHERE {match}")

    def score(self, n):
        return self.read(n, self.column("confidence_score"))

    def whole(self, n):
        return self.read(n, "to_jsonb(t)")


@pytest.mark.parametrize("name", KINDS)
def test_a_table_of_this_kind_works_throughout(name, db, role):
    kind = KINDS[name]
    owner, writer, admin = role(), role(), role("linkgate_admin", "linkgate_reviewer")
    schemas = 'app, "Art {Data} 100%"'
    db.execute(
        f"""CREATE SCHEMA app AUTHORIZATION {owner.info.user};
        CREATE SCHEMA "Art {{Data}} 100%" AUTHORIZATION {owner.info.user};
        CREATE SCHEMA extensions; GRANT USAGE ON SCHEMA extensions TO PUBLIC"""
    )
    if "citext" in kind.setup:
        db.execute("CREATE EXTENSION citext SCHEMA extensions")
    owner.execute(f"SET search_path = app; {kind.setup}")
    owner.execute(
        f"""GRANT USAGE ON SCHEMA {schemas} TO {writer.info.user};
        GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA {schemas} TO {writer.info.user}"""
    )
    writer.execute(f"SET search_path = app; {ODD_SESSION}")
    links = Links(kind, db, writer)

    def review(action):
        [item] = [each for each in queue(db) if each["link_table"] == kind.table]
        return scalar(admin, f"SELECT linkgate.{action}({item['id']}, 'seen')")

    for n in (1, 3, 4):
        links.insert(n, 100, last_reviewed="2001-02-03T04:05:06Z")
    links.insert(2, 100, evidence=[])
    passing, failing = ({k: v for k, v in links.whole(n).items() if v is not None} for n in (1, 2))
    set_factor(db, 0.9)
    tables = {kind.table: {"key": list(kind.key(1)), "columns": kind.columns}, **kind.also_guarded}
    deploy(db, tables=tables)

    admin.execute(ODD_SESSION)
    foreseen = adopt(admin, kind.table, dry_run=True, batch_size=1)
    adopted = adopt(admin, kind.table, batch_size=3)
    assert (adopted.links("passed"), adopted.links("legacy"), adopted.complete) == (3, 1, True)
    assert [astuple(c)[:3] for c in foreseen.counts] == [astuple(c)[:3] for c in adopted.counts]
    score, flag = (kind.columns.get(f, f) for f in ("confidence_score", "requires_review"))
    assert links.whole(2).items() >= (failing | {flag: True}).items()
    assert (
        links.whole(1).items()
        >= (passing | {score: 90} | ({"share": 0.9} if "share" in passing else {})).items()
    )
    review("reject")

    assert links.insert(5, 100) == 1
    assert links.insert(6, 100, evidence=[]) == 0
    links.insert(5, 98, upsert=True)
    assert links.score(5) == 88
    before = links.whole(5)
    links.insert(5, 60, upsert=True)
    assert {name for name, value in links.whole(5).items() if value != before[name]} >= {flag}
    assert links.score(5) == 88
    assert review("approve")["link"] == "stored"
    assert (links.score(5), links.whole(5)[flag]) == (54, False)

    for function in ("check", "submit"):
        assert links.call(writer, function, links.link(7, 100))["score"] == 90
        assert links.call(writer, function, links.link(5, 20))["reason"] == "score_drop"
    assert (links.score(7), review("approve")["link"], links.score(5)) == (90, "moved to DB1", None)
    links.call(admin, "retract", kind.key(7), "wrong")
    assert (links.insert(7, 100), links.score(7)) == (0, None)
    assert links.insert(8, 70, evidence=WEAK) == 0
    assert links.call(admin, "promote", kind.key(8), "known")["score"] == 63

    assert links.call(admin, "record_outcome", kind.key(1), "failure")["status"] == "recorded"
    assert links.whole(1)[flag] is True
    assert review("approve")["link"] == "kept"

    document = read_version(db).document
    document["gate"]["verified_from"] = 95
    assert plan(db, parse(document)).stored.changed == 3
    set_factor(db, 0.85)
    rescored = rescore(admin, kind.table, batch_size=2)
    assert (rescored.links("changed"), rescored.links("held"), links.score(3)) == (3, 1, 85)
    assert scalar(db, kind.afterwards) is True
    admin.execute("RESET ALL")
    assert verify(admin).problems == []


def test_a_cascade_into_the_table_is_refused_or_recorded_but_never_skipped(db):
    db.execute(
        f"""CREATE TABLE things (name text PRIMARY KEY); INSERT INTO things VALUES ('a:1');
        ALTER TABLE {TABLE} ADD FOREIGN KEY (source_id) REFERENCES things
            ON DELETE CASCADE ON UPDATE CASCADE"""
    )
    insert(db, claim(1))
    for statement in ("DELETE FROM things", "UPDATE things SET name = 'a:2'"):
        with pytest.raises(psycopg.Error) as refused:
            db.execute(statement)
        assert refused.value.sqlstate == "LG002"
    deploy(db, tables={TABLE: {"on_delete": "record"}})
    db.execute("DELETE FROM things")
    assert (stored(db), len(events(db, "removal")), verify(db).problems) == (None, 1, [])


@pytest.mark.parametrize("replaced", [', "weight": 1', ""])
def test_a_json_column_is_held_to_the_limit_of_depth_behind_a_duplicate_key(db, replaced):
    db.execute("CREATE TABLE raw (LIKE db2.entity_links INCLUDING ALL)")
    db.execute("ALTER TABLE raw ALTER evidence TYPE json")
    deploy(db, tables={"public.raw": {"key": ["source_id", "target_id"]}})
    text = f'[{{"signal_name": "a", "weight": {"[" * 31}{"]" * 31}{replaced}}}]'
    db.execute(
        "INSERT INTO raw (source_id, target_id, confidence_score, confidence_tier, evidence,"
        " match_method, last_reviewed, requires_review)"
        " VALUES ('a', 'b', 60, 'PROBABLE', %s, 'fuzzy', now(), false)",
        [text],
    )
    reports = db.execute("SELECT report -> 'errors' FROM linkgate.confidence_audit").fetchall()
    assert reports == [(["evidence: is nested over the limit of 32 levels"],)]


def test_a_json_column_keeps_rows_that_jsonb_could_not_hold(db):
    db.execute(
        "CREATE TABLE raw (LIKE db2.entity_links INCLUDING ALL, extra json);"
        "ALTER TABLE raw ALTER evidence TYPE json"
    )
    insert(db, *(claim(n) for n in range(1, 5)), table="raw")
    spaced = '[ {"weight": 1.50,\n "signal_name": "a", "signal_name": "b"} ]'
    texts = [
        r'[{"signal_name": "\u0000", "weight": 1}]',
        "[1e999999]",
        "[" * 900 + "]" * 900,
        spaced,
    ]
    for n, text in enumerate(texts, 1):
        update = "UPDATE raw SET evidence = %s, extra = %s WHERE source_id = %s"
        db.execute(update, [text, texts[0], f"a:{n}"])
    deploy(db, tables={"public.raw": {"key": ["source_id", "target_id"]}})
    adopted = adopt(db, "raw")
    assert (adopted.links("legacy"), adopted.links("passed")) == (3, 1)
    kept = db.execute("SELECT evidence::text, extra::text FROM raw ORDER BY id").fetchall()
    assert kept == [(text, texts[0]) for text in texts]
    assert (len(queue(db)), verify(db).problems) == (3, [])
