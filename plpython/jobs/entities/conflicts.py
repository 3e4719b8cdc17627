"""Entities in which a chain of links goes against the table's cardinality."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

from ...gate.gate import Gate
from ...pg.backend import Backend
from ...rules.entities import Conflict, Link, conflict_in
from ...rules.link_keys import quote
from ...rules.names import PUBLISHED
from ...store import review_items, stored_links
from ...store.ends import records_of
from ...store.layout import Layout
from ..deploy import templates, views
from ..review.links import read as read_links

_REASON = "entity_conflict"
# The planner cannot know how many rows a function gives, and a nested loop would be quadratic.
_PLANNING = ("enable_nestloop", "jit")


def entity_conflicts(gate: Gate, name: str) -> list[Any]:
    """Among the links that the caller may see."""
    db = gate.db
    layout = db.as_owner(lambda: gate.refresh().judge(name)).layout
    found = _conflicts(db, layout, f"TABLE {views.view_name(layout.table, PUBLISHED)}")
    return [[id, each.records, each.weakest.key, each.weakest.score] for id, each in found]


def queue(gate: Gate, table: str | None) -> int:
    """Each is shown once: a reviewer who keeps the link is not asked again."""
    db, judge = gate.db, gate.judge_of(table)
    keys = (judge.layout.key_text(json.loads(key)) for key in weakest_links(db, judge.layout))
    queued = [
        link.key
        for link in read_links(judge, keys, lock=True).values()
        if link.row
        and not link.item
        and all(each.body["reason"] != _REASON for each in link.story.shown)
    ]
    for key in queued:
        review_items.enqueue(db, judge.name, key, {"reason": _REASON, "cause": "entity"})
    return len(stored_links.flag(db, judge.layout, queued))


def weakest_links(db: Backend, layout: Layout) -> list[str]:
    """Each conflict's weakest link's key, past row-level security. Needs the owner's rights."""
    if layout.table.dataset is None:  # only rivals can be in conflict then
        return []
    # Reconcile has retracted the known false by now, and the table's owner may not list them.
    columns = ", ".join(map(quote, views.published_columns(layout)))
    links = f"SELECT {columns} FROM {layout.sql_name} WHERE NOT {layout.field('link_legacy')}"
    return [
        each.weakest.key for _, each in layout.as_owner(db, lambda: _conflicts(db, layout, links))
    ]


def _conflicts(db: Backend, layout: Layout, links_sql: str) -> list[tuple[str, Conflict]]:
    found: list[tuple[str, Conflict]] = []
    if not layout.table.limited_ends:
        return found
    with _without_nested_loops(db):
        cursor = db.plpy.cursor(templates.crowded_entities(db, layout, links_sql))
    rows = (row for batch in iter(lambda: list(cursor.fetch(5000)), []) for row in batch)
    for id, group in groupby(rows, itemgetter("entity_id")):
        links = [Link(row["key"], row["score"], records_of(row)) for row in group]
        if conflict := conflict_in(links, layout.table.limited_ends):
            found.append((id, conflict))
    cursor.close()
    return found


@contextmanager
def _without_nested_loops(db: Backend) -> Iterator[None]:
    before = [db.scalar("SELECT current_setting($1)", name) for name in _PLANNING]
    for name in _PLANNING:
        db.query("SELECT set_config($1, 'off', true)", name)
    yield
    for name, value in zip(_PLANNING, before, strict=True):
        db.query("SELECT set_config($1, $2, true)", name, value)
