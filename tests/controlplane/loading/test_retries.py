"""A batch that is tried again, whole or in halves, is audited once."""

import json

import pytest

from linkgate.audit.verify import verify
from linkgate.database import scalar
from tests.support.links import TABLE, audit, claim, insert, queue
from tests.support.logins import login

# a:0 is held, the odd ones are blocked, and the others pass.
LINKS = [claim(0, 55), *(claim(n, 10 if n % 2 else 90) for n in range(1, 20))]
REFUSED = [f"a:{n}" for n in (0, *range(1, 20, 2))]


@pytest.fixture
def load(db, cli, role):
    insert(db, claim(0))
    dsn = login(role("writer"))

    def run(links):
        unstamped = ({k: v for k, v in each.items() if k != "last_reviewed"} for each in links)
        text = "".join(json.dumps(each) + "\n" for each in unstamped)
        return cli("load", "-", "--table", TABLE, "--dsn", dsn, input=text).exit_code

    return run


def fail_twice(db, sqlstate, when):
    db.execute(
        f"""CREATE SEQUENCE public.tries; GRANT ALL ON public.tries TO PUBLIC;
        CREATE FUNCTION public.lose() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('public.tries') <= 2 THEN RAISE SQLSTATE '{sqlstate}'; END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER lose {when} EXECUTE FUNCTION public.lose()"""
    )


def audited(db):
    return [row["record_id"]["source_id"] for row in audit(db)]


@pytest.mark.parametrize(("sqlstate", "when"), [("40001", "AFTER"), ("40P01", "BEFORE")])
def test_a_batch_that_lost_a_race(db, load, sqlstate, when):
    fail_twice(db, sqlstate, f"{when} INSERT ON {TABLE} FOR EACH ROW WHEN (NEW.source_id = 'a:12')")
    assert load(LINKS) == 0
    assert scalar(db, "SELECT last_value FROM public.tries") == 3
    assert (sorted(audited(db)), len(queue(db))) == (sorted(REFUSED), 1)
    assert verify(db).ok


def test_a_batch_that_is_halved_to_find_a_row(db, load):
    db.execute(f"ALTER TABLE {TABLE} ADD CHECK (source_id <> 'a:12')")
    assert load(LINKS) == 1
    assert (sorted(audited(db)), len(queue(db))) == (sorted(REFUSED), 1)
    assert verify(db).ok


@pytest.mark.parametrize(("first_try", "rows"), [("ROLLBACK", 1), ("COMMIT", 2)])
def test_only_a_try_that_was_undone_counts(db, first_try, rows):
    db.execute(
        "CREATE TEMP TABLE staged AS SELECT 1::int8 AS linkgate_line, 'a:1' AS source_id,"
        " 'b:1' AS target_id, 10 AS confidence_score"
    )
    for ending in (first_try, "COMMIT"):
        db.execute(f"BEGIN; SELECT linkgate.submit_staged('{TABLE}', 'staged'); {ending}")
    assert len(audit(db)) == rows


def test_a_links_last_claim_stays_its_last_event(db):
    insert(db, claim(1))
    db.execute(
        f"""CREATE TEMP TABLE staged AS
        SELECT line::int8 AS linkgate_line, 'a:2' AS source_id, 'b:2' AS target_id,
               score AS confidence_score, tier AS confidence_tier, evidence, match_method,
               last_reviewed, requires_review
        FROM {TABLE}, (VALUES (1, 95, 'VERIFIED'), (2, 55, 'PROBABLE')) AS v (line, score, tier)"""
    )
    for ending in ("ROLLBACK", "COMMIT"):
        db.execute(f"BEGIN; SELECT linkgate.submit_staged('{TABLE}', 'staged'); {ending}")
    assert scalar(db, "SELECT kind FROM linkgate.lineage ORDER BY id DESC") == "hold"
