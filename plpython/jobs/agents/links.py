"""Tells a writer of the links that it can see in its table. Row-level security applies."""

import json
from collections.abc import Sequence
from time import time
from typing import Any

from ...gate.gate import Gate
from ...pg.backend import Backend, Row
from ...store.ends import records_of
from ...store.layout import Layout, canonical_key
from ..clients.links import judge_for
from ..entities.lookup import Links, follow
from .matchers import judge_as

_SHOWN = ("confidence_score", "confidence_tier", "requires_review", "matcher")
_OWN_CLAIM_SQL = """
    SELECT to_jsonb(latest)::text FROM (
        SELECT at, status, reason, held, flags, claimed_score, factor, score, tier, evidence_level,
               evidence
        FROM linkgate.decisions
        WHERE link_key = $2::jsonb AND link_table = $1 AND matcher = $3 AND db_role = $4
        ORDER BY event_id DESC LIMIT 1
    ) AS latest"""


class _WritersLinks(Links):
    """A writer has rights on the table and none on its view, so this reads the table."""

    def source(self) -> str:
        return (
            f"(SELECT * FROM {self.layout.sql_name} WHERE NOT {self.layout.field('link_legacy')})"
        )

    def columns(self) -> list[str]:
        return [*super().columns(), *_shown_sql(self.layout)]

    def read(self, select: str, *values: Any) -> Sequence[Row]:
        rows = super().read(select, *values)
        false = _known_false(self.db, self.layout, [row["key"] for row in rows])
        return [row for row in rows if row["key"] not in false]


def find_links(gate: Gate, table: str | None, record: str | None, dataset: str | None) -> Any:
    links = _WritersLinks(gate.db, judge_for(gate, table).layout)
    found = follow(links, record or "", dataset)
    own = [row for row in found.links if not found.start.isdisjoint(records_of(row))]
    own.sort(key=lambda row: (-row["confidence_score"], row["key"]))
    return {
        "links": list(map(_shown, own)),
        "entity_id": found.members[0]["entity_id"] if found.members else None,
        "records": [{"record": m["record"], "dataset": m["dataset"]} for m in found.members],
    }


def explain_own(gate: Gate, table: str | None, key: str | None, matcher: str | None) -> Any:
    db, judge = gate.db, judge_as(gate, table, matcher)
    layout = judge.layout
    spelled = db.as_owner(lambda: canonical_key(db, layout, key))
    stored = db.query(
        f"SELECT {', '.join(_shown_sql(layout))}, {layout.field('evidence')}::text AS evidence"
        f" FROM {layout.sql_name} AS published"
        f" WHERE {layout.match_sql} AND NOT {layout.field('link_legacy')}",
        *layout.key_values(json.loads(spelled)),
    )
    state, link = "unknown", None
    is_visible = stored or not db.scalar("SELECT row_security_active($1::oid)", layout.oid)
    if is_visible:
        story = "SELECT linkgate.explain_by_name($1, $2::jsonb) ->> 'state' AS state"
        state = db.query_own(story, layout.table.name, spelled)[0]["state"]
        if _known_false(db, layout, [spelled]) and state != "retracted":
            state = "known_false"
        elif stored:
            state, link = "published", _shown(stored[0])
            link["evidence"] = judge.rules.weighers.assessment(
                link["matcher"], stored[0]["evidence"], time(), None, link["confidence_score"]
            )
    claims = db.query_own(
        _OWN_CLAIM_SQL, layout.table.name, spelled, matcher, gate.writer.who["role"]
    )
    return {
        # Which way round a symmetric key lies would tell of a hidden link.
        "key": json.loads(spelled) if is_visible else None,
        "state": state,
        "link": link,
        "my_claim": json.loads(claims[0]["to_jsonb"], parse_int=_number) if claims else None,
    }


def _number(digits: str) -> int | str:
    """Python refuses an integer of thousands of digits, which evidence may hold."""
    return int(digits) if len(digits) < 400 else digits


def _shown_sql(layout: Layout) -> list[str]:
    fields = (f"published.{layout.field(field)} AS {field}" for field in _SHOWN)
    return [f"{layout.key_sql('published')}::text AS key", *fields]


def _shown(row: Row) -> Row:
    return {"key": json.loads(row["key"])} | {field: row[field] for field in _SHOWN}


def _known_false(db: Backend, layout: Layout, keys: list[str]) -> set[str]:
    rows = db.query_own(
        "SELECT key FROM unnest($2) AS key WHERE EXISTS ("
        " SELECT FROM linkgate.known_false WHERE link_table = $1 AND link_key = key::jsonb)",
        layout.name,
        keys,
    )
    return {row["key"] for row in rows}
