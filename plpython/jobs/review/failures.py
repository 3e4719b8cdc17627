"""Queues a stored link whose outcome is a failure, until a reviewer has seen that and kept it."""

import json

from ...pg.backend import Backend
from ...rules.calibration.outcomes import outcome_now
from ...rules.policy import Policy
from ...store import review_items, stored_links
from ...store.layout import Layout

_REASON = "failed_outcome"
_EVENTS_SQL = f"""
    SELECT id, kind, body::text
    FROM (SELECT * FROM linkgate.lineage WHERE link_key = $2::jsonb OFFSET 0) AS event
    WHERE link_table = $1 AND (kind IN ('outcome', 'review', 'removal')
                               OR kind = 'queue' AND body ->> 'reason' = '{_REASON}')
    ORDER BY id"""


def flag(db: Backend, policy: Policy, layout: Layout, key: str, unpaired: bool = False) -> bool:
    """Whether that opened an item. `unpaired` is a failure that had no claim to be recorded with.

    An open item is left as it is, so whoever closes one calls this again.
    """
    if not (
        _is_unsettled(db, policy, layout.name, key, unpaired)
        and stored_links.lock(db, layout, key)
        and review_items.item_of(db, layout.name, key) is None
    ):
        return False
    review_items.enqueue(db, layout.name, key, {"reason": _REASON, "cause": "outcome"})
    stored_links.update(db, layout, key, {layout.table.columns["requires_review"]: True})
    return True


def _is_unsettled(db: Backend, policy: Policy, table: str, key: str, unpaired: bool) -> bool:
    failed: dict[str | None, bool] = {}  # by matcher
    shown, settled = set(), False
    for event in db.query(_EVENTS_SQL, table, key):
        kind, body = event["kind"], json.loads(event["body"])
        if kind == "outcome":
            is_failure = failed[body.get("matcher")] = outcome_now(policy, body) == "failure"
            settled &= not is_failure
        elif kind == "queue":
            shown.add(event["id"])
        elif kind == "review":
            settled |= body.get("proposal_event") in shown
        else:
            settled = False
    return not settled and (unpaired or any(failed.values()))
