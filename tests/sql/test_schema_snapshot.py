"""schema.txt puts each change of the schema into the diff that makes it."""

from tests.support.schemas import SNAPSHOT, snapshot
from tests.support.tampering import guard_off


def test_the_snapshot_is_current(db):
    assert snapshot(db) == SNAPSHOT.read_text("utf-8"), "run `make generate`"


def test_it_shows_a_change_of_each_kind(db):
    seen = {snapshot(db)}
    changes = [
        "ALTER TABLE linkgate.review_items ALTER latest_event DROP NOT NULL",
        "CREATE INDEX ON linkgate.review_items (latest_event)",
        "ALTER FUNCTION linkgate.seal_of SECURITY DEFINER",
        "GRANT SELECT ON linkgate.lineage TO PUBLIC",
        "REVOKE SELECT ON db2.entity_links_published FROM linkgate_reader",
        "ALTER VIEW linkgate.db1_links RENAME reason TO why",
    ]
    with guard_off(db):
        seen.add(snapshot(db))
        for change in changes:
            db.execute(change)
            seen.add(snapshot(db))
    assert len(seen) == 2 + len(changes)
