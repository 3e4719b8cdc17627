"""A synthetic log with every kind of link event in it, and a superuser's ways to alter one."""

from contextlib import contextmanager

from click.testing import CliRunner
from psycopg.types.json import Jsonb

from linkgate.cli import main
from linkgate.database import scalar
from linkgate.plpython.rules.lineage.events import HASH_SQL
from linkgate.plpython.store.lineage import NEXT_ID, append_sql
from tests.support.links import ONE_SIGNAL, TABLE, claim, deploy, insert, key, upsert

NOTE = "checked by a test"
AWKWARD = [
    {"signal_name": 'Zoë \\ "née"\n', "weight": 0.5},
    {"signal_name": "year", "weight": 0.25},
]


def seal(db):
    return scalar(db, "SELECT linkgate.seal()")


def item_of(db, n):
    return scalar(db, "SELECT id FROM linkgate.review_items WHERE link_key = %s", [Jsonb(key(n))])


def event_of(db, kind, n=None):
    """The latest event of a kind, on link `n` if that is given."""
    query = "SELECT max(id) FROM linkgate.lineage WHERE kind = %s AND (%s OR link_key = %s)"
    return scalar(db, query, [kind, n is None, Jsonb(key(n))])


def record_outcomes(db, links, word):
    items = [{"key": key(n), "outcome": word} for n in links]
    db.execute("SELECT linkgate.record_outcomes(%s, %s)", [TABLE, Jsonb(items)])


def write_history(db, audit="auto"):
    """Links 1 to 9 have stories of their own. 100 to 399 are plain, and move a factor."""
    deploy(db, gate={"audit": audit}, tables={TABLE: {"on_delete": "record"}})
    insert(db, *(claim(n, 90, matcher="m") for n in range(100, 400)))
    insert(db, *(claim(n, 90) for n in range(1, 8)))
    insert(db, claim(8, 85, evidence=ONE_SIGNAL), claim(9, 70, evidence=AWKWARD))
    seal(db)
    upsert(db, claim(1, 95))
    upsert(db, claim(2, 55), claim(3, 55), claim(4, 55))
    upsert(db, claim(2, 52))
    db.execute("SELECT linkgate.approve(%s, %s)", [item_of(db, 3), NOTE])
    db.execute("SELECT linkgate.reject(%s, %s)", [item_of(db, 4), NOTE])
    db.execute("SELECT linkgate.retract(%s, %s, %s)", [TABLE, Jsonb(key(5)), NOTE])
    db.execute(f"DELETE FROM {TABLE} WHERE source_id = 'a:6'")
    db.execute(f"UPDATE {TABLE} SET requires_review = true WHERE source_id = 'a:7'")
    insert(db, claim(5), claim(6, 60), claim(20, 30), claim(21, 101), claim(22, evidence=[]))
    seal(db)
    record_outcomes(db, range(100, 140), "failure")
    record_outcomes(db, range(140, 180), "success")
    db.execute("CALL linkgate.tick()")
    insert(db, claim(30, 94, matcher="m"), claim(31, 60))
    seal(db)


# Pairs of statements that switch a trigger off and on again, event triggers first.
_SWITCHES = """
    SELECT format('ALTER EVENT TRIGGER %%I DISABLE', evtname),
           format('ALTER EVENT TRIGGER %%I ENABLE ALWAYS', evtname), 1 AS place
    FROM pg_event_trigger
    UNION ALL
    SELECT format('ALTER TABLE %%s DISABLE TRIGGER %%I', tgrelid::regclass, tgname),
           format('ALTER TABLE %%s ENABLE ALWAYS TRIGGER %%I', tgrelid::regclass, tgname), 2
    FROM pg_trigger JOIN pg_class ON pg_class.oid = tgrelid
    WHERE tgenabled = 'A' AND strpos(%s, relname) > 0
    ORDER BY place
"""


def tamper(db, statement, values=None):
    """Run a statement with linkgate's triggers off on the tables that it names."""
    switches = db.execute(_SWITCHES, [statement]).fetchall()
    with db.transaction():
        db.execute(";".join(off for off, _, _ in switches))
        db.execute(statement, values)
        db.execute(";".join(on for _, on, _ in reversed(switches)))


@contextmanager
def undone(db):
    """Whatever is done inside is seen by `verify` on this connection, and then rolled back."""
    with db.transaction(force_rollback=True):
        db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield


def rehash(db):
    tamper(
        db,
        f"UPDATE linkgate.lineage SET hash = (SELECT {HASH_SQL}"
        " FROM (SELECT (extract(epoch FROM at) * 1000000)::int8) AS time (micros))",
    )


def reseal(db):
    """Give the log, as it now is, valid hashes and seals throughout."""
    rehash(db)
    tamper(db, "TRUNCATE linkgate.seals, linkgate.tree_nodes, linkgate.unsealed")
    db.execute(
        "INSERT INTO linkgate.unsealed"
        " SELECT min(id), array_agg(id) FROM linkgate.lineage GROUP BY id >> 12"
    )
    seal(db)


def edit_body(db, id, **members):
    edit = "UPDATE linkgate.lineage SET body = (body::jsonb || %s)::json WHERE id = %s"
    tamper(db, edit, [Jsonb(members), id])


def append_plain_events(db, count):
    """Events that need no gate and mean nothing, to make a large tree quickly."""
    events = (
        f"SELECT {NEXT_ID}, 1::int8, 'filler', NULL, NULL::jsonb, '{{}}'"
        f" FROM generate_series(1, {count})"
    )
    db.execute(f"WITH {append_sql(events)} SELECT")


def offline(*arguments):
    """The command line, with a connection string that cannot even be read."""
    words = ["--dsn", "no database", *map(str, arguments)]
    return CliRunner().invoke(main, words, catch_exceptions=False)
