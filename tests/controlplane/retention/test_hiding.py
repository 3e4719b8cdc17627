"""A superuser cannot pass an edit off as an erasure or an archive."""

import gzip
import json
from datetime import UTC, datetime

import psycopg
import pytest

from linkgate.audit import tables
from linkgate.audit.export import export_lineage
from linkgate.audit.verify import verify
from linkgate.database import scalar
from linkgate.plpython.rules.lineage.events import event_hash
from linkgate.plpython.rules.lineage.remnants import marked
from linkgate.plpython.store.lineage import NEXT_ID, append_sql
from linkgate.retention.archive import archive
from linkgate.retention.erase import erase
from tests.support.links import TABLE
from tests.support.logs import edit_body, event_of, tamper, undone

HER_OUTCOME = "SELECT min(id) FROM linkgate.lineage WHERE kind = 'outcome' AND link_key ? 'erased'"


def checks(db, **options):
    return {problem.check for problem in verify(db, **options).problems}


def append(db, id, kind, table, body):
    event = "SELECT %s::int8, 1::int8, %s::text, %s::text, NULL::jsonb, %s::text"
    db.execute(f"WITH {append_sql(event)} SELECT", [id, kind, table, json.dumps(body)])


def forge_erasure(db, id, old="", new="", **columns):
    """Edit an event, and record an erasure that vouches for the result."""
    by = scalar(db, f"SELECT {NEXT_ID}")
    with db.transaction():
        (event,) = tables.events(db, f"id = {id}")
    kind, key = columns.get("kind", event.kind), columns.get("key", event.link_key)
    body = marked(event.body.replace(old, new), by)
    edit = "UPDATE linkgate.lineage SET kind = %s, link_key = %s, body = %s WHERE id = %s"
    tamper(db, edit, [kind, key, body, id])
    hash = event_hash(id, event.micros, kind, event.link_table, key, body).hex()
    append(db, by, "erasure", event.link_table, {"remnants": {id: hash}})


def forge_archive(db, id, record=True):
    by = scalar(db, f"SELECT {NEXT_ID}")
    tamper(
        db,
        "UPDATE linkgate.lineage SET kind = 'archived', link_table = NULL, link_key = NULL,"
        f" at = '1970-01-01 00:00:00.000001Z', body = '{{\"by\":{by}}}' WHERE id = {id}",
    )
    append(db, by, "archive", None, {"file": "f", "events": [[id, id]] if record else []})


def test_what_an_erasure_left_cannot_be_edited(db, name):
    erase(db, TABLE, name, "asked")
    outcome, stub = scalar(db, HER_OUTCOME), event_of(db, "erased")
    for id, change in (
        (outcome, "body = replace(body::text, 'failure', 'success')::json"),
        (stub, "at = at + interval '1 s'"),
        (event_of(db, "stage", 602), "body = replace(body::text, 'erased]', 'x]')::json"),
    ):
        with undone(db):
            tamper(db, f"UPDATE linkgate.lineage SET {change} WHERE id = {id}")
            assert (id, "erasure") in {(p.event_id, p.check) for p in verify(db).problems}
    with undone(db):
        tamper(db, f"DELETE FROM linkgate.lineage WHERE id = {stub}")
        assert checks(db) >= {"seal", "erasure"}


def test_an_erasure_covers_only_what_it_lists(db, name):
    erasure, id = erase(db, TABLE, name, "asked").event_id, event_of(db, "removal", 6)
    mark = f"""body = ('{{"erased_by":{erasure},' || substr(body::text, 2))::json"""
    tamper(db, f"UPDATE linkgate.lineage SET {mark} WHERE id = {id}")
    assert [(p.event_id, p.check) for p in verify(db).problems] == [(id, "erasure")]


def test_a_forged_erasure_still_faces_every_other_check(db):
    stand_in = '{"erased": "1.1"}'
    for id, edit, check in (
        (event_of(db, "factor"), {}, "hash"),
        (event_of(db, "policy"), {}, "hash"),
        (event_of(db, "outcome", 100), {"old": "failure", "new": "success"}, "factor"),
        (event_of(db, "outcome", 605), {"key": stand_in}, "outcome"),
        (event_of(db, "application", 1), {"old": '"score":95', "new": '"score":99'}, "score"),
        (event_of(db, "application", 1), {"kind": "erased", "key": stand_in}, "link"),
    ):
        with undone(db):
            forge_erasure(db, id, **edit)
            assert check in checks(db), (id, edit)


def test_an_earlier_export_shows_an_erasure_that_did_more(db, name, tmp_path):
    with (tmp_path / "earlier.jsonl").open("wb") as out:
        export_lineage(db, out)
    erase(db, TABLE, name, "asked")
    assert checks(db, archives=[tmp_path]) == set()
    forge_erasure(db, event_of(db, "review", 5), "checked", "forged")
    assert checks(db, archives=[tmp_path]) == {"erasure"}


def test_an_archive_covers_only_what_it_lists_and_nothing_needs(db, tmp_path):
    with (tmp_path / "earlier.jsonl").open("wb") as out:
        export_lineage(db, out)
    for kind, n, record, archives, check in (
        ("application", 5, False, [], "erasure"),
        ("application", 1, True, [], "link"),
        ("application", 100, True, [], "outcome"),
        ("outcome", 100, True, [], "factor"),
        ("review", 5, True, [], "link"),
        ("review", 4, True, [tmp_path], "erasure"),
    ):
        with undone(db):
            forge_archive(db, event_of(db, kind, n), record)
            assert check in checks(db, archives=archives), (kind, n)


def test_an_altered_event_is_neither_erased_nor_archived(db, cli, tmp_path):
    edit_body(db, event_of(db, "application", 5), score=99)
    with pytest.raises(psycopg.Error, match="fails its hash"):
        erase(db, TABLE, "a:5", "asked")
    result = cli("archive", "--before", "2999-01-01", "-o", tmp_path)
    assert (result.exit_code, "nothing was freed" in result.output) == (1, True)
    assert not event_of(db, "archived")


def test_an_archive_file_that_was_altered_or_lost_fails(db, tmp_path):
    with (tmp_path / "later.jsonl").open("wb") as out:
        path = archive(db, datetime.now(UTC), tmp_path / "archive", "old").file
        export_lineage(db, out)
    assert checks(db, archives=[tmp_path / "later.jsonl"]) == {"erasure"}
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()).replace(b"a:21", b"a:12")))
    assert "hash" in checks(db, archives=[path])
