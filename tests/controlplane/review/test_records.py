import csv
import io
import json
from uuid import UUID

import pytest

from linkgate.database import scalar
from linkgate.plpython.rules.policy import PolicyError, parse
from linkgate.policy.versions import read_version
from linkgate.review.records import End, ends_of, read_records, records_of, search_records
from tests.support.links import TABLE, claim, deploy, events, key, queue, submit, submit_many
from tests.support.logins import login
from tests.support.records import MAPPINGS, map_records


def read(connection, *keys):
    return records_of(connection, read_version(connection).policy, TABLE, keys)


def test_a_policy_without_mappings_keeps_its_stored_form():
    document = parse({"tables": {"s.t": {"key": ["a", "b"]}}, "records": {}}).document
    assert "records" not in document
    assert "records" not in document["tables"]["s.t"]
    mapped = parse({"records": MAPPINGS})
    assert parse(mapped.document) == mapped


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"table": "artists"}, "Give the schema"),
        ({"labels": ["Name"]}, "has 1 for 2 fields"),
        ({"labels": ["Name", "name"]}, "different names"),
        ({"url": "javascript:alert({id})"}, "https://example.org"),
        ({"url": "{website}"}, "after the host"),
        ({"url": "https://a.example{id}"}, "after the host"),
        ({"url": "https://a.example/{id"}, "after the host"),
    ],
)
def test_a_mistake_in_a_mapping_is_named(change, told):
    with pytest.raises(PolicyError, match=told):
        parse({"records": {"a": MAPPINGS["a"] | change}})


def test_each_end_finds_its_mapping():
    def ends(key, **table):
        document = {"tables": {"s.t": {"key": list(key), **table}}, "records": MAPPINGS}
        return ends_of(parse(document).tables["s.t"], key)

    assert ends(key(1)) == [End(("a:1",), "a"), End(("b:1",), "b")]
    assert ends({"x": 1, "y": 2}) == [End(("1",)), End(("2",))]
    assert ends({"x": 1, "y": 2}, records=["b", "a"]) == [End(("1",), "b"), End(("2",), "a")]
    assert ends(
        {"p": "a", "x": 1, "q": "b", "y": 2}, ends=[["p", "x"], ["q", "y"]], dataset=["p", "q"]
    ) == [End(("1",), "a"), End(("2",), "b")]
    assert ends({"id": 7}) == [End(("7",))]
    with pytest.raises(PolicyError, match=r"Add \[records.elsewhere\]"):
        ends(key(1), records=["a", "elsewhere"])


def test_records_are_read_with_the_reviewers_rights_and_fall_back_to_ids(db, role):
    map_records(db)
    reviewer = role("linkgate_reviewer")
    db.execute("UPDATE art.a SET name = 'A/B&c#d' WHERE id = 1")
    odd = [{"source_id": f"a:{id}", "target_id": "c:1"} for id in ("x'", "9" * 19, "01", 99)]

    (first, second), *missing = read(reviewer, key(1), *odd)

    assert first.fields == {"Name": "A/B&c#d", "Born": "1901"}
    assert first.url == "https://a.example/artists/1?name=A%2FB%26c%23d"
    assert (second.title, second.url) == ("Ada Lynd 1", None)
    assert {(a.problem, c.problem, c.title) for a, c in missing} == {
        ("No record has this id.", None, "c:1")
    }
    db.execute("REVOKE SELECT ON art.b FROM linkgate_reviewer")
    db.execute("ALTER TABLE art.a ENABLE ROW LEVEL SECURITY")
    ((hidden, denied),) = read(reviewer, key(1))
    assert (hidden.title, denied.title) == ("a:1", "b:1")
    assert "Ask for the right" in denied.problem
    db.execute("DROP TABLE art.a")
    assert "[records.a]" in read(reviewer, key(1))[0][0].problem


def test_composite_and_uuid_ids_and_search(db):
    db.execute('CREATE TABLE public."100%" (site text, id uuid, "a%b" text)')
    db.execute(
        f"""INSERT INTO "100%" VALUES ('x', '{UUID(int=1)}', '50% off'), ('y', NULL, '50')"""
    )
    deploy(db, records={"c": {"table": 'public."100%"', "id": ["site", "id"], "fields": ["a%b"]}})
    policy = read_version(db).policy
    ends = [End(("x", str(UUID(int=1))), "c"), End(("x", "no uuid"), "c"), End(("x",), "c")]
    titles = [record.title for record in read_records(db, policy, ends).values()]
    assert titles == ["50% off", "x no uuid", "x"]
    assert [each.end for each in search_records(db, policy, "OFF 0%", 9)] == ends[:1]


def test_a_mapped_view_cannot_decide_for_the_reviewer(db, role):
    map_records(db)
    item = submit(db, claim(1, requires_review=True)) and queue(db)[0]["id"]
    db.execute(f"CREATE VIEW art.v AS SELECT id, linkgate.reject({item}, 'x') AS name FROM art.a")
    db.execute("GRANT SELECT ON art.v TO PUBLIC")
    deploy(db, records={"a": {"table": "art.v", "fields": ["name"], "labels": None}})
    assert "read-only" in read(role("linkgate_reviewer"), key(1))[0][0].problem
    assert events(db, "review") == []


def test_a_sheet_shows_records_and_earlier_outcomes_and_reads_back(db, cli, role):
    map_records(db)
    db.execute("UPDATE art.a SET name = '=1+1' WHERE id = 1")
    submit(db, claim(1, matcher="old"))
    db.execute("SELECT linkgate.record_outcome(%s, %s, 'yes')", [TABLE, json.dumps(key(1))])
    submit_many(db, [claim(1, matcher="new"), claim(99)])

    sheet = cli("review", "sample", "--table", TABLE, "--dsn", login(role("linkgate_reviewer")))

    rows = {row["source_id"]: row for row in csv.DictReader(io.StringIO(sheet.stdout))}
    assert (rows["a:1"]["record 1: Name"], rows["a:1"]["record 2: Name"]) == ("'=1+1", "Ada Lynd 1")
    assert rows["a:1"]["earlier_outcomes"].startswith("success (postgres, 2")
    assert list(rows["a:1"])[2:5] == ["outcome", "record 1: Name", "record 2: Name"]
    assert rows["a:99"]["record 1: Name"] == rows["a:99"]["earlier_outcomes"] == ""
    filled = io.StringIO()
    writer = csv.DictWriter(filled, list(rows["a:1"]))
    writer.writeheader()
    writer.writerows(row | {"outcome": "yes"} for row in rows.values())
    assert cli("outcomes", "-", "--table", TABLE, input=filled.getvalue()).exit_code == 0
    assert scalar(db, "SELECT count(*) FROM linkgate.outcomes") == 3
