"""Foreign keys and triggers that write to a link again while a statement is still storing it."""

import psycopg
import pytest
from psycopg.types.json import Jsonb

from linkgate.audit.verify import verify
from linkgate.database import scalar
from tests.support.links import TABLE, audit, claim, deploy, events, insert, key, queue, stored

RENAME = "UPDATE public.jobs SET name = 'new'"


@pytest.fixture
def jobs(db):
    db.execute(
        "CREATE TABLE public.jobs (name text PRIMARY KEY);"
        " INSERT INTO public.jobs VALUES ('old');"
        f" ALTER TABLE {TABLE} ADD loaded_by text DEFAULT 'old'"
        "  REFERENCES public.jobs ON UPDATE CASCADE ON DELETE SET NULL,"
        "  ADD FOREIGN KEY (matcher) REFERENCES public.jobs ON UPDATE CASCADE ON DELETE SET NULL"
    )


def after_insert(db, statement, kind="TRIGGER", when=""):
    db.execute(
        "CREATE FUNCTION public.f() RETURNS trigger LANGUAGE plpgsql"
        f" AS $$ BEGIN {statement}; RETURN NULL; END $$;"
        f" CREATE {kind} f AFTER INSERT ON {TABLE} {when} FOR EACH ROW EXECUTE FUNCTION public.f()"
    )


def versions(db):
    return sorted(event["body"]["version"] for event in events(db, "application"))


@pytest.mark.parametrize("links", [1, 60])
@pytest.mark.parametrize(
    "statement",
    [
        RENAME,
        "WITH gone AS (DELETE FROM public.jobs RETURNING name)"
        f" UPDATE {TABLE} SET confidence_score = 99, matcher = NULL, requires_review = true"
        " WHERE loaded_by IN (SELECT name FROM gone)",
    ],
)
def test_a_row_that_a_statement_updates_twice_logs_each_claim_once(db, jobs, statement, links):
    insert(db, *(claim(n, matcher="old") for n in range(links)))
    db.execute(statement)
    assert versions(db) == [1] * links + [2] * links
    assert len(queue(db)) == (0 if statement == RENAME else links)
    assert verify(db).ok


@pytest.mark.parametrize("statement", [RENAME, "DELETE FROM public.jobs"])
def test_a_cascade_that_is_held_or_blocked_raises(db, jobs, statement):
    insert(db, claim(1, matcher="old"))
    db.execute(f"UPDATE {TABLE} SET confidence_score = 55, confidence_tier = 'PROBABLE'")
    with pytest.raises(
        psycopg.Error, match=r"entity_links_matcher_fkey .* pending_review"
    ) as caught:
        db.execute(statement)
    assert caught.value.sqlstate == "23L01"
    assert [row["block_reason"] for row in audit(db)] == ["score_drop", "pending_review"]
    assert stored(db)["matcher"] == scalar(db, "SELECT name FROM public.jobs") == "old"
    assert verify(db).ok


def test_a_triggers_own_update_of_such_a_column_is_held_as_usual(db, jobs):
    after_insert(
        db,
        f"UPDATE {TABLE} SET matcher = 'old', confidence_score = 55, confidence_tier = 'PROBABLE'",
    )
    insert(db, claim(1))
    assert [item["reason"] for item in queue(db)] == ["score_drop"]


def test_an_outcome_goes_to_the_claim_that_a_trigger_made_last(db):
    after_insert(db, f"UPDATE {TABLE} SET confidence_score = 95 WHERE id = NEW.id")
    insert(db, claim(1, 81))
    db.execute(
        "SELECT linkgate.record_outcome(%s, %s, 'success')",
        [TABLE, Jsonb(key(1))],
    )
    assert scalar(db, "SELECT array_agg(claimed_score) FROM linkgate.outcomes") == [95]


def test_a_link_is_not_deleted_before_it_is_logged(db):
    deploy(db, tables={TABLE: {"key": ["source_id", "target_id"], "on_delete": "record"}})
    keep_the_best = f"DELETE FROM {TABLE} WHERE confidence_score < NEW.confidence_score"
    after_insert(db, keep_the_best)
    insert(db, claim(1, 60))
    insert(db, claim(2, 70))
    with pytest.raises(psycopg.Error, match="before the statement that stores it") as caught:
        insert(db, claim(3, 80), claim(4, 90))
    assert caught.value.sqlstate == "LG002"

    db.execute("DROP FUNCTION public.f CASCADE")
    after_insert(db, keep_the_best, "CONSTRAINT TRIGGER", "INITIALLY DEFERRED")
    insert(db, claim(3, 80), claim(4, 90))
    assert scalar(db, "SELECT array_agg(score) FROM linkgate.stored_claims") == [90]
    assert verify(db).ok
