"""A session's settings can change in the middle of a statement, and the lineage must not notice."""

from psycopg.types.json import Jsonb

from tests.support.links import TABLE, claim, deploy, events, insert


def test_a_write_is_logged_when_its_statement_changes_the_time_zone(db, role):
    then = f"RETURNING set_config('TimeZone', 'Asia/Tokyo', true), linkgate.check('{TABLE}', '1')"
    assert insert(role("writer"), claim(), then=then) == 1
    assert len(events(db, "application")) == 1


def test_a_statement_that_inserts_and_deletes_is_logged_in_any_date_style(db):
    deploy(db, tables={TABLE: {"on_delete": "record"}})
    insert(db, claim(1))
    db.execute("SET DateStyle = SQL")
    columns = ", ".join(claim())
    db.execute(
        f"WITH gone AS (DELETE FROM {TABLE}) INSERT INTO {TABLE} ({columns})"
        f" SELECT {columns} FROM jsonb_populate_record(NULL::{TABLE}, %s)",
        [Jsonb(claim(2))],
    )
    db.execute("RESET DateStyle")
    assert (len(events(db, "application")), len(events(db, "removal"))) == (2, 1)
