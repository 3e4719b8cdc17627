import random
from contextlib import suppress

import psycopg
import pytest

from linkgate import certificates
from linkgate.database import connect, scalar
from tests.support.certificates import agreed, fill
from tests.support.histories import decide, record
from tests.support.links import ONE_SIGNAL, TABLE, claim, deploy, queue, submit, upsert

COLUMNS = "confidence_score, confidence_tier::text, requires_review"


def now(db):
    return scalar(db, "SELECT clock_timestamp()")


def shown(db):
    return sorted(db.execute(f"SELECT source_id, {COLUMNS} FROM {TABLE}_published"))


def shown_at(db, at):
    query = f"SELECT link_key ->> 'source_id', {COLUMNS} FROM linkgate.published_at(%s, %s)"
    return sorted(db.execute(query, [TABLE, at]))


def step(db, chance):
    n = chance.randrange(6)
    match chance.randrange(10):
        case 0 | 1 | 2 | 3:
            weak = {"evidence": ONE_SIGNAL} if chance.random() < 0.2 else {}
            submit(db, claim(n, chance.choice([30, 60, 80, 90, 95]), **weak))
        case 4 | 5:
            record(db, {n: chance.choice(["success", "failure", "partial"])})
        case 6 | 7 if items := queue(db):
            action = chance.choice(["approve", "reject"])
            db.execute(f"SELECT linkgate.{action}(%s, 'seen')", [chance.choice(items)["id"]])
        case 8:
            db.execute(f"DELETE FROM {TABLE} WHERE source_id = %s", [f"a:{n}"])
        case _:
            decide(db, chance.choice(["retract", "reinstate", "reinstate", "confirm"]), n)


@pytest.mark.parametrize("seed", range(2))
def test_it_gives_what_the_view_showed_at_every_step_and_so_does_verify(db, seed):
    deploy(db, tables={TABLE: {"on_delete": "record"}})
    chance, past, sizes = random.Random(seed), [], []
    for number in range(120):
        with suppress(psycopg.DatabaseError):  # such as a decision that does not apply
            step(db, chance)
        past.append((now(db), shown(db)))
        if number % 10 == 0:
            certificates.draw(db, TABLE, 2)
            sizes.append(len(shown(db)))
    assert [(at, shown_at(db, at)) for at, _ in past] == past
    assert len({tuple(links) for _, links in past}) > 20
    drawn = agreed(db)
    assert [each.links for each in drawn] == sizes
    assert {certificates.moved_since(db, each.id).links for each in drawn} == {len(shown(db))}


def test_a_row_that_its_own_trigger_updates_has_its_last_version(db):
    db.execute(
        f"""CREATE FUNCTION raise_it() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                UPDATE {TABLE} SET confidence_score = 99 WHERE id = NEW.id; RETURN NULL; END $$;
            CREATE TRIGGER raise_it AFTER INSERT ON {TABLE}
            FOR EACH ROW EXECUTE FUNCTION raise_it()"""
    )
    fill(db, [1])
    assert shown_at(db, now(db)) == shown(db) == [("a:1", 99, "VERIFIED", False)]
    certificates.draw(db, TABLE)
    assert agreed(db)[0].links == 1


def test_a_write_counts_from_its_statement_and_not_its_commit(db, dsn):
    with connect(dsn) as writer, writer.transaction():
        fill(writer, [1])
        between = now(db)
        assert shown_at(db, between) == []
    assert len(shown_at(db, between)) == 1
    assert shown_at(db, "2001-01-01") == []


@pytest.mark.parametrize(
    ("table", "at", "message"),
    [("pg_class", "now", "never been guarded"), (TABLE, None, "the time is missing")],
)
def test_a_bad_question_is_refused_and_not_answered_with_no_links(history, table, at, message):
    with pytest.raises(psycopg.DataError, match=message):
        history.execute("SELECT * FROM linkgate.published_at(%s, %s)", [table, at])


def test_an_export_of_a_past_time_is_the_export_of_that_time(db, cli):
    sssom = ["--format", "sssom", "--mapping-set-id", "https://example.org/set", "--table", TABLE]
    sssom += ["--prefix", "a", "https://example.org/a/", "--prefix", "b", "https://example.org/b/"]
    fill(db, range(2))
    then, before = now(db).isoformat(), cli("export", *sssom).stdout
    upsert(db, claim(0, 99), claim(2))
    decide(db, "retract", 1)
    assert cli("export", *sssom, "--at", then).stdout == before != cli("export", *sssom).stdout
    assert cli("export", "--table", TABLE, "--at", then).stdout.lstrip("\ufeff").splitlines() == [
        "source_id,target_id,confidence_score,confidence_tier,requires_review",
        "a:0,b:0,90,VERIFIED,false",
        "a:1,b:1,90,VERIFIED,false",
    ]
    for wrong in (["--table", TABLE, "--at", "03/04/2026"], ["--at", then]):
        assert cli("export", *wrong).exit_code == 2
