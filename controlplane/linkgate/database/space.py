"""Frees the space that a large job leaves, so that the next one need not wait for autovacuum."""

from contextlib import suppress

from psycopg import OperationalError

from linkgate.database.connections import Connection

LARGE_JOB = 5000  # rows

# Those that the caller may vacuum, and that the job has changed a good part of.
_WORTH_IT_SQL = """
    SELECT format('%%s.%%I', relnamespace::regnamespace, relname)
    FROM pg_class AS class, pg_database
    WHERE datname = current_database()
      AND (pg_has_role(relowner, 'USAGE') OR pg_has_role(datdba, 'USAGE'))
      AND class.oid = ANY (%(tables)s::regclass[])
      AND (SELECT sum(greatest(reltuples, 0)) FROM pg_class
           WHERE oid = class.oid OR oid IN (SELECT relid FROM pg_partition_tree(class.oid))
          ) <= 5 * %(changed)s::int8
"""
# VACUUM never shrinks an index. Rewriting a queue that has emptied takes milliseconds.
_EMPTIED_SQL = """
    SELECT queue FROM unnest(%s::text[]) AS queue
    WHERE pg_relation_size(queue::regclass) < 2 ^ 17 AND pg_indexes_size(queue::regclass) > 2 ^ 18
"""
_QUEUES = ("linkgate.review_items", "linkgate.outcome_inbox", "linkgate.reconcile_steps")
_SEALERS_QUEUE = "linkgate.unsealed"  # never rewritten, as every write adds to it


def reclaim(connection: Connection, changed: int, *tables: int) -> None:
    """After a job that `changed` so many rows, of linkgate's queues and of these tables.

    It passes over a table that is locked. What it leaves undone, autovacuum does later.
    """
    if changed < LARGE_JOB:
        return
    given = {"tables": [*_QUEUES, _SEALERS_QUEUE, *map(str, tables)], "changed": changed}
    with suppress(OperationalError):  # such as a timeout, which takes nothing from the job
        names = [name for (name,) in connection.execute(_WORTH_IT_SQL, given)]
        for name in names:
            connection.execute(f"VACUUM (SKIP_LOCKED) {name}".encode())
        queues = [name for name in _QUEUES if name in names]
        for (name,) in connection.execute(_EMPTIED_SQL, [queues]).fetchall():
            connection.execute(f"VACUUM (FULL, SKIP_LOCKED) {name}".encode())
