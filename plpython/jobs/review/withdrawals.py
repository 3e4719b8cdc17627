"""Records that matchers no longer claim links, and queues the stored ones."""

import json
from functools import partial
from typing import Any

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...pg.errors import BAD_ARGUMENT, NOT_ALLOWED, GateError
from ...pg.json_text import json_members, json_object
from ...rules import rivals
from ...rules.stories import DECISION_KINDS
from ...store import lineage, review_items, stored_links, stories
from ...store.layout import name_now
from ...store.review_items import Queued
from . import links
from .links import Link


def withdraw(
    gate: Gate, table: str | None, matcher: str | None, claimed: str | None, dry_run: str | None
) -> dict[str, Any]:
    """Runs with the caller's rights. `claimed` is a table of every key that the matcher claims."""
    db = gate.db
    if not db.scalar(
        "SELECT has_any_column_privilege($1::oid, 'INSERT')"
        " AND has_any_column_privilege($1::oid, 'UPDATE') AND NOT row_security_active($1::oid)",
        table,
    ):
        hint = "Withdrawing links needs INSERT and UPDATE on all of its rows."
        raise GateError(NOT_ALLOWED, f"permission denied for table {name_now(db, table)}", hint)
    judge = db.as_owner(lambda: gate.judge_of(table))
    declared = judge.rules.policy.matchers.get(matcher or "")
    if (
        declared
        and declared.roles
        and (errors := gate.writer.role_errors(declared.name, declared.roles))
    ):
        raise GateError(NOT_ALLOWED, errors[0], "Use one of those roles.")
    source = db.scalar("SELECT $1::oid::regclass::text", claimed)
    if source is None:
        raise GateError(BAD_ARGUMENT, "no table of claimed keys was given", "Name one.")
    is_claimed = f"SELECT FROM {source} WHERE {judge.layout.has_key_sql('wanted.key')} OFFSET 0"
    select = (
        "SELECT place FROM unnest($1::jsonb[]) WITH ORDINALITY AS wanted (key, place)"
        f" WHERE EXISTS ({is_claimed})"
    )

    counts = {"withdrawn": 0, "queued": 0}
    pages = stories.pages_of_keys(db, judge.name, list(DECISION_KINDS))
    while page := db.as_owner(lambda: next(pages, None)):
        keys = list(filter(None, (judge.layout.key_text(json.loads(key)) for key in page)))
        spellings = keys + [_reverse(judge, key) for key in keys if judge.layout.table.symmetric]
        present = {keys[(row["place"] - 1) % len(keys)] for row in db.query_once(select, spellings)}
        absent = [key for key in keys if key not in present]
        withdrawn, queued = db.as_owner(
            partial(_withdraw, gate, judge, absent, matcher, dry_run != "false")
        )
        counts["withdrawn"] += withdrawn
        counts["queued"] += queued
    return counts


def _withdraw(
    gate: Gate, judge: Judge, keys: list[str], matcher: str | None, dry_run: bool
) -> tuple[int, int]:
    def is_claimed(link: Link) -> bool:
        claims = link.story.standing_claims()
        return not link.story.retracted and any(each.claim.matcher == matcher for each in claims)

    own = list(filter(is_claimed, links.read(judge, keys).values()))
    if not dry_run:
        own = list(filter(is_claimed, links.read(judge, (e.key for e in own), lock=True).values()))
    to_queue = [
        link
        for link in own
        if link.row
        and judge.rows.has_verdict(link.row)
        and not judge.rows.history(link.row).confirmed
        and judge.rows.claimed(link.row).matcher == matcher
    ]
    if not dry_run:
        body = json_object(json_members({"matcher": matcher}), gate.writer.members)
        lineage.append_many(judge.db, judge.name, [("withdrawal", link.key, body) for link in own])
        why: dict[str, Any] = {"reason": "withdrawn", "cause": "matcher"}
        queued = [
            Queued(link.key, link.item, why | ({"aside": True} if link.item else {}))
            for link in to_queue
        ]
        review_items.enqueue_all(judge.db, judge.name, queued)
        stored_links.flag(judge.db, judge.layout, (link.key for link in to_queue))
    return len(own), len(to_queue)


def _reverse(judge: Judge, key: str) -> str:
    return judge.layout.key_text(rivals.turned(judge.layout.table, json.loads(key)))
