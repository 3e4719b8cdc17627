"""Short ways to record outcomes and read factors on a real server."""

from decimal import Decimal

from psycopg.types.json import Jsonb

from linkgate.database import scalar
from tests.support.links import TABLE, claim, insert, key


def record(db, n, word, at=None):
    query = "SELECT linkgate.record_outcome(%s, %s, %s, %s)"
    return scalar(db, query, [TABLE, Jsonb(key(n)), word, at])


def record_many(db, items, table=TABLE):
    return scalar(db, "SELECT linkgate.record_outcomes(%s, %s)", [table, Jsonb(items)])


def judged(db, numbers, word, **fields):
    """Claim these links at 90, and give each the same outcome."""
    insert(db, *(claim(n, **fields) for n in numbers))
    return record_many(db, [{"key": key(n), "outcome": word} for n in numbers])


def calibrate(db):
    return scalar(db, "SELECT linkgate.calibrate()")


def factor(db, scope="undeclared", band=90):
    """In ten-thousandths."""
    query = "SELECT factor FROM linkgate.factors WHERE scope = %s AND band = %s"
    return scalar(db, query, [scope, band]) * Decimal(10_000)
