"""The two things that explain and stale_links cannot do in SQL. Both only read."""

import json
from functools import lru_cache
from time import time
from typing import Any

from ...pg.backend import Backend
from ...pg.errors import CANNOT_GUARD, GateError
from ...rules.evidence.ageing import Ageing
from ...rules.policy import Policy
from ...store import lineage, policies
from ...store.layout import Layout, canonical_key


def spelled_key(db: Backend, table: str, key: str | None) -> Any:
    """By the last policy that named the table. None if its columns are gone."""
    event = db.scalar(
        "SELECT id FROM linkgate.lineage WHERE kind = 'policy'"
        " AND body -> 'document' -> 'tables' -> $1 IS NOT NULL ORDER BY id DESC LIMIT 1",
        table,
    )
    if event is None:  # another table has taken its name
        return None
    listed = _policy(db, event).tables[table]
    try:
        layout = Layout(db, listed)
    except GateError as error:
        if error.sqlstate != CANNOT_GUARD:
            raise
    else:
        if set(listed.key) <= layout.columns.keys():
            return json.loads(canonical_key(db, layout, key))
    return None


def aged(
    db: Backend, policy_event: str, evidence: str, matcher: str | None, tier: str, level: str
) -> dict[str, Any] | None:
    return _ageing(db, int(policy_event)).loss(evidence, matcher, tier, level, time())


@lru_cache(maxsize=1)
def _ageing(db: Backend, policy_event: int) -> Ageing:
    return Ageing(_policy(db, policy_event))


def _policy(db: Backend, event: int) -> Policy:
    return policies.from_event(lineage.read(db, [event])[event]).policy
