"""What linkgate._published and linkgate.published_at ask of Python."""

import json

from ...pg.backend import Backend
from ...pg.errors import BAD_ARGUMENT, GateError
from ...rules.known_false import Falsity
from ...store import lineage, policies
from ...store.layout import name_of

_ARCHIVED_SQL = """
    SELECT to_json(max((body ->> 'before')::timestamptz)) #>> '{}' FROM linkgate.lineage
    WHERE kind = 'archive' HAVING max((body ->> 'before')::timestamptz) > $1::timestamptz"""


def not_known_false(db: Backend, policy_event: str, links: str) -> list[int]:
    """`links` gives the ids of each link's events, under the id of the one that wrote its row."""
    stories: dict[str, list[int]] = json.loads(links)
    events = lineage.read(db, [int(policy_event), *(id for ids in stories.values() for id in ids)])
    policy = policies.from_event(events[int(policy_event)]).policy
    kept = []
    for link, ids in stories.items():
        falsity = Falsity()
        for event in map(events.__getitem__, sorted(ids)):
            kind = event.body["was"] if event.kind == "erased" else event.kind
            falsity.add(event.id, kind, event.body)
        if falsity.since(policy) is None:
            kept.append(int(link))
    return kept


def table_at(db: Backend, table: str | None, at: str | None) -> str:
    """The lineage's name for a table whose links at that time the lineage can tell."""
    name = name_of(db, table)
    guarded = "SELECT true FROM linkgate.table_names WHERE lineage_name = $1"
    if not db.query(guarded, name):
        raise GateError(BAD_ARGUMENT, f"{name} has never been guarded", "Name a guarded table.")
    if at is None:
        raise GateError(BAD_ARGUMENT, "the time is missing", "Give one, such as now().")
    if cutoff := db.scalar(_ARCHIVED_SQL, at):
        raise GateError(
            BAD_ARGUMENT,
            f"the lineage before {cutoff} is archived",
            "Give that time or a later one, or ask a backup from before the archive.",
        )
    return name
