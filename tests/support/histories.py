"""Synthetic histories with a little of everything that an auditor looks at."""

from psycopg.types.json import Jsonb

from linkgate.database import scalar
from tests.support.links import TABLE, claim, deploy, key, submit, submit_many

OTHERS = range(100, 140)


def record(db, outcomes):
    """`outcomes` gives a word for each link's number."""
    items = [{"key": key(n), "outcome": word} for n, word in outcomes.items()]
    db.execute("SELECT linkgate.record_outcomes(%s, %s)", [TABLE, Jsonb(items)])


def tighten(db, matcher="names"):
    """Forty claims of 90, of which sixteen are wrong: the band's factor falls to 0.7332."""
    submit_many(db, [claim(n, matcher=matcher) for n in OTHERS])
    record(db, {n: "confirmed" if n % 5 < 3 else "rejected" for n in OTHERS})
    db.execute("SELECT linkgate.calibrate()")


def decide(db, action, n, note="checked"):
    if action in ("approve", "reject"):
        item = scalar(
            db, "SELECT id FROM linkgate.review_queue WHERE link_key = %s", [Jsonb(key(n))]
        )
        return scalar(db, f"SELECT linkgate.{action}(%s, %s)", [item, note])
    return scalar(db, f"SELECT linkgate.{action}(%s, %s, %s)", [TABLE, Jsonb(key(n)), note])


def varied_history(db):
    """Link 1 is stored under a tightened factor, then held. 2 is approved. 3 and 4 never pass."""
    deploy(db, matchers={"names": {}}, gate={"score_drop": 25})
    submit(db, claim(2, 100, matcher="names"))
    tighten(db)
    db.execute("SELECT linkgate.seal()")
    submit(db, claim(1, matcher="names"))
    submit(db, claim(1, 10, matcher="names"))
    submit(db, claim(2, 60, matcher="names"))
    decide(db, "approve", 2, "born in another year \\ é")
    submit_many(db, [claim(3, 20, matcher="names"), claim(4, 400, matcher="names")])
    db.execute("SELECT linkgate.seal()")
