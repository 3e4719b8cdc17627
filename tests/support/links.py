"""Synthetic claims, and short ways to write and read them."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime

from psycopg.types.json import Jsonb

from linkgate.database import records, scalar
from linkgate.plpython.rules.claims import tier_of

TABLE = "db2.entity_links"
TWO_SIGNALS = [
    {"signal_name": "full_name", "weight": 0.7},
    {"signal_name": "birth_year", "weight": 0.3},
]
ONE_SIGNAL = TWO_SIGNALS[:1]


def key(n=1):
    return {"source_id": f"a:{n}", "target_id": f"b:{n}"}


def claim(n=1, score=90, **fields):
    """A valid claim on link `n`, whose tier follows its score."""
    return {
        **key(n),
        "confidence_score": score,
        "confidence_tier": tier_of(score) if type(score) is int else "VERIFIED",
        "evidence": TWO_SIGNALS,
        "match_method": "fuzzy",
        "last_reviewed": datetime.now(UTC).isoformat(),
        "requires_review": False,
        **fields,
    }


def insert(db, *links, table=TABLE, then=""):
    """One statement for links that share their fields. Returns its row count."""
    columns = ", ".join(f'"{name}"' for name in links[0])
    return db.execute(
        f"INSERT INTO {table} AS link ({columns})"
        f" SELECT {columns} FROM jsonb_populate_recordset(NULL::{table}, %s) {then}",
        [Jsonb(links)],
    ).rowcount


def upsert(db, *links, table=TABLE, where="true"):
    changes = ", ".join(f'"{name}" = EXCLUDED."{name}"' for name in links[0])
    then = f"ON CONFLICT (source_id, target_id) DO UPDATE SET {changes} WHERE {where}"
    return insert(db, *links, table=table, then=then)


def submit(db, link, table=TABLE):
    return scalar(db, "SELECT linkgate.submit(%s, %s)", [table, Jsonb(link)])


def submit_many(db, links, table=TABLE):
    rows = db.execute("SELECT linkgate.submit_many(%s, %s)", [table, Jsonb(links)])
    return [report for (report,) in rows]


def check(db, link, table=TABLE):
    return scalar(db, "SELECT linkgate.check(%s, %s)", [table, Jsonb(link)])


def stored(db, n=1, table=TABLE):
    rows = records(db, f"SELECT * FROM {table} WHERE source_id = %s", [f"a:{n}"])
    return rows[0] if rows else None


def events(db, kind):
    return records(db, "SELECT * FROM linkgate.lineage WHERE kind = %s ORDER BY id", [kind])


def audit(db):
    return records(db, "SELECT * FROM linkgate.confidence_audit ORDER BY id")


def queue(db):
    return records(db, "SELECT * FROM linkgate.review_queue ORDER BY id")


def deploy(db, **sections):
    """Deploy the policy in force with `sections` merged in. A value of None removes its key."""

    def merged(base, changes):
        result = dict(base)
        for name, value in changes.items():
            if value is None:
                result.pop(name, None)
            elif isinstance(value, dict) and isinstance(base.get(name), dict):
                result[name] = merged(base[name], value)
            else:
                result[name] = value
        return result

    current = scalar(db, "SELECT document FROM linkgate.policies ORDER BY version DESC") or {}
    return scalar(
        db, "SELECT linkgate.deploy_policy(%s, 'test', true)", [Jsonb(merged(current, sections))]
    )


def set_factor(db, factor):
    """Lower every undeclared matcher's factor, by way of its ceiling."""
    deploy(db, classes={"standard": {"ceiling": factor}})


@contextmanager
def warnings(db):
    """Collect (message, detail as JSON) for each of the gate's warnings."""
    seen = []

    def handler(notice):
        if notice.sqlstate.startswith("01L"):
            seen.append((notice.message_primary, json.loads(notice.message_detail)))

    db.add_notice_handler(handler)
    try:
        yield seen
    finally:
        db.remove_notice_handler(handler)


def pair(source, target, score=90, **fields):
    """A valid claim between two named records."""
    return claim(score=score, source_id=source, target_id=target, **fields)


def pair_key(source, target):
    return {"source_id": source, "target_id": target}


def set_table(db, **keys):
    return deploy(db, tables={TABLE: keys})


def published(db, table=TABLE):
    return set(db.execute(f"SELECT source_id, target_id FROM {table}_published"))


def db1(db):
    """The reason of each link in DB1."""
    rows = records(db, "SELECT link_key, reason FROM linkgate.db1_links")
    return {(r["link_key"]["source_id"], r["link_key"]["target_id"]): r["reason"] for r in rows}


def on_pair(db, action, source, target, last="looked", table=TABLE):
    """Call a function that takes a table, a key, and a note or an outcome."""
    arguments = [table, Jsonb(pair_key(source, target)), last]
    return scalar(db, f"SELECT linkgate.{action}(%s, %s, %s)", arguments)


def decide(db, action, item):
    return scalar(db, f"SELECT linkgate.{action}(%s, 'looked')", [item])
