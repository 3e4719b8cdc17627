"""Runs the queries of docs/auditing.md as an auditor, on a sound log and on tampered ones."""

import re

from linkgate.database import scalar
from linkgate.plpython.rules.lineage.events import HASH_SQL
from tests.support.histories import varied_history
from tests.support.links import claim, submit
from tests.support.paths import ROOT
from tests.support.tampering import set_guard

PAGE = (ROOT / "docs/auditing.md").read_text()


def queries(text):
    """By the heading above each."""
    sections = re.split(r"^#+ (.*)\n", text, flags=re.M)[1:]
    return {
        heading: found[1]
        for heading, body in zip(sections[::2], sections[1::2], strict=True)
        if (found := re.search(r"```sql\n(.*?)```", body, re.S))
    }


QUESTIONS, CHECKS = map(queries, PAGE.split("\n## Checks\n"))
EVENTS, CHAIN, ROOTS, AUDIT, WINDOWS, SCORES = CHECKS


def failing(auditor):
    found = {name: auditor.execute(query).fetchall() for name, query in CHECKS.items()}
    return {name: [row[0] for row in rows] for name, rows in found.items() if rows}


def test_every_query_on_the_page_is_run():
    assert len(QUESTIONS) + len(CHECKS) == PAGE.count("```sql")


def test_questions_are_answered_and_checks_pass_under_any_settings(db, role):
    auditor = role("linkgate_auditor")
    auditor.execute("SET default_transaction_read_only = on")
    assert failing(auditor) == {}
    varied_history(db)
    submit(db, claim(5))

    answers = [auditor.execute(query).fetchall() for query in QUESTIONS.values()]
    story, history, refused, factors, overruled, loosened, unsealed = answers
    assert story[0][0]["score"] == 65
    assert [row[1] for row in history] == ["application", "queue", "hold"]
    assert {(row[0], row[2]) for row in refused} == {
        ("names", reason) for reason in ("score_drop", "speculative", "invalid_fields")
    }
    assert [(row[1], str(row[-1])) for row in factors] == [
        ("cold_start", "1.0000"),
        ("cycle", "0.7332"),
    ]
    assert [row[2:4] for row in overruled] == [("approve", "score_drop")]
    assert [row[0] for row in loosened] == [2]
    assert unsealed[0][0] == 1

    auditor.execute(
        "SET TimeZone = 'Asia/Kolkata'; SET DateStyle = 'SQL, DMY'; SET bytea_output = escape;"
        " SET standard_conforming_strings = off; SET extra_float_digits = -3"
    )
    assert failing(auditor) == {}


def test_the_checks_catch_tampering(db):
    varied_history(db)
    passed, blocked, outcome, cycle = (
        scalar(db, f"SELECT max(id) FROM linkgate.lineage WHERE kind = '{kind}'")
        for kind in ("application", "block", "outcome", "factor")
    )
    edit = f"UPDATE linkgate.lineage SET {{}} WHERE id = {passed}"
    raise_score = edit.format("""body = replace(body::text, '"score":60', '"score":99')::json""")
    micros = "(extract(epoch FROM at) * 1000000)::int8"
    rehash = edit.format("hash = " + HASH_SQL.replace("micros", micros))
    audit = f"UPDATE linkgate.confidence_audit SET {{}} WHERE id = {blocked}"
    cases = {
        raise_score: {EVENTS: [passed], SCORES: [passed]},
        f"{raise_score}; {rehash}": {ROOTS: [2], SCORES: [passed]},
        edit.format("at = at + interval '1 microsecond'"): {EVENTS: [passed]},
        edit.format("link_key = '{}'"): {EVENTS: [passed]},
        edit.format("link_table = NULL"): {EVENTS: [passed]},
        f"DELETE FROM linkgate.lineage WHERE id = {outcome}": {ROOTS: [2], WINDOWS: [cycle]},
        "UPDATE linkgate.seals SET sealed_at = now() WHERE number = 1": {CHAIN: [1]},
        "UPDATE linkgate.seals SET root = sha256('') WHERE number = 2": {CHAIN: [2], ROOTS: [2]},
        "DELETE FROM linkgate.seals WHERE number = 1": {CHAIN: [2], ROOTS: [2]},
        audit.format("attempted = '{}'"): {AUDIT: [blocked]},
        audit.format("db_role = 'someone'"): {AUDIT: [blocked]},
        f"DELETE FROM linkgate.confidence_audit WHERE id = {blocked}": {AUDIT: [blocked]},
    }
    set_guard(db, "DISABLE")
    for table in ("lineage", "seals", "confidence_audit"):
        db.execute(f"ALTER TABLE linkgate.{table} DISABLE TRIGGER append_only")
    for tampering, expected in cases.items():
        with db.transaction(force_rollback=True):
            db.execute(tampering)
            db.execute("SET LOCAL ROLE linkgate_auditor")
            assert failing(db) == expected, tampering
