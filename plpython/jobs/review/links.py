"""A link as a reviewer's job sees it: its row, if it is stored, and its story."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from typing import NamedTuple

from ...gate.judge import Judge
from ...pg.backend import Row
from ...pg.errors import CANNOT_REVIEW, GateError
from ...pg.json_text import was_truncated
from ...rules.lineage.events import audit_digest
from ...rules.stories import Story, Told
from ...store import lineage, stored_links, stories
from ...store.layout import Key

SEND_AGAIN = "Reject it, and have the matcher send the link again."


class Link(NamedTuple):
    key: str
    row: Row | None
    story: Story
    place: str | None = None  # of its row

    @property
    def item(self) -> int | None:
        return self.story.item[0].id if self.story.item else None


def read(judge: Judge, keys: Iterable[str], lock: bool = False) -> dict[str, Link]:
    """With `lock`, no other reviewer or recorder changes these links, nor a writer their rows."""
    db, given = judge.db, list(keys)
    if lock:
        stories.lock(db, judge.name, given)
    rows = stored_links.placed(db, judge.layout, given, lock)
    told = stories.read(db, judge.name, given)
    found = ((key, rows.get(key, (None, None))) for key in given)
    return {key: Link(key, row, told[key], place) for key, (row, place) in found}


def read_listed(judge: Judge, keys: Iterable[str]) -> list[Link]:
    """By keys from the lineage. One of the table's former shape names no link."""
    layout, size = judge.layout, len(judge.layout.table.key)
    spelled = (layout.key_text(key) for key in map(lineage.decode, keys) if len(key) == size)
    return list(read(judge, filter(None, spelled)).values())


def lock(judge: Judge, given: list[Link]) -> dict[str, Link]:
    """Lock links that have been read. Returns those that have changed since, as they are now."""
    if not (keys := [link.key for link in given]):
        return {}
    stories.lock(judge.db, judge.name, keys)
    places = stored_links.places(judge.db, judge.layout, keys)
    lengths = stories.lengths(judge.db, judge.name, keys)
    changed = (
        link.key
        for link, length in zip(given, lengths, strict=True)
        if length != len(link.story.events) or places.get(link.key) != link.place
    )
    return read(judge, changed)


def sent_rows(judge: Judge, claims: Mapping[str, tuple[Link, Told]]) -> dict[str, Row]:
    """For links that are not stored, the row that came with each claim, or else the latest known.

    A row that was too large for the audit to keep whole is left out.
    """
    sources = {key: _with_row(link, claim) for key, (link, claim) in claims.items()}
    audited = {told.id: told for told in sources.values() if told and told.kind != "removal"}
    attempted = {}
    for id, report, text, without_evidence in (
        row.values()
        for row in judge.db.query(
            "SELECT id, report::text, attempted::text, (attempted::jsonb - $2)::text AS rest"
            " FROM linkgate.confidence_audit WHERE id = ANY ((SELECT $1)::int8[])",
            list(audited),
            judge.column["evidence"],
            types=("int8[]", "text"),
        )
    ):
        if audited[id].body["audit"] != audit_digest(report, text):
            raise lineage.corrupt(f"audit row {id} does not match its event")
        attempted[id] = json.loads(without_evidence)
    rows = {}
    for key, (_, claim) in claims.items():
        told = sources[key]
        values = (told.body.get("columns") or attempted.get(told.id)) if told else None
        if values is None:
            at = datetime.fromtimestamp(claim.micros / 1e6, timezone.utc)
            values = {judge.column["last_reviewed"]: at.isoformat()}
        if not any(map(was_truncated, values.values())):
            rows[key] = json.loads(key) | values
    return rows


def too_large() -> GateError:
    return GateError(CANNOT_REVIEW, "the claim's row was too large to keep whole", SEND_AGAIN)


def identities(judge: Judge, links: Iterable[Link]) -> dict[str, Key]:
    """What says which records each link joins. A link that was never claimed may have none."""
    table, given = judge.layout.table, list(links)
    found = {link.key: lineage.decode(link.key) for link in given}
    outside = table.identity[len(table.key) :]
    if not outside:
        return found
    claimed = {
        link.key: (link, max(link.story.claims.values()))
        for link in given
        if link.story.claims and not link.row
    }
    rows = sent_rows(judge, claimed) | {link.key: link.row for link in given if link.row}
    return {
        key: found[key] | {name: row[name] for name in outside}
        for key, row in rows.items()
        if all(name in row for name in outside)
    }


def _with_row(link: Link, claim: Told) -> Told | None:
    if "audit" in claim.body:
        return claim
    newest_first = reversed(link.story.events)
    return next(
        (e for e in newest_first if {"audit", "stamp"} <= e.body.keys() or "columns" in e.body),
        None,
    )
