"""The policy in force, and the lock and epoch that order every change to how the gate judges."""

from functools import lru_cache
from json import loads
from typing import NamedTuple

from ..pg.backend import Backend
from ..pg.errors import BAD_ARGUMENT, GateError
from ..pg.json_text import to_json
from ..rules.policy import Policy, parse
from . import lineage

CURRENT_ID_SQL = "(SELECT max(id) FROM linkgate.lineage WHERE kind = 'policy')"


class Deployed(NamedTuple):
    event_id: int
    version: int
    policy: Policy


@lru_cache(maxsize=4)
def _parsed(document: str) -> Policy:
    return parse(loads(document))


def from_event(event: lineage.Event) -> Deployed:
    return Deployed(event.id, event.body["version"], _parsed(to_json(event.body["document"])))


def latest(db: Backend) -> Deployed | None:
    id = db.scalar(f"SELECT {CURRENT_ID_SQL}")
    return None if id is None else from_event(lineage.read(db, [id])[id])


def current(db: Backend) -> Deployed:
    deployed = latest(db)
    if deployed is None:
        raise no_policy()
    return deployed


def no_policy() -> GateError:
    return GateError(
        BAD_ARGUMENT,
        "no policy is deployed",
        "Write one with `linkgate policy init`, then run `linkgate policy deploy`.",
    )


def lock(db: Backend) -> None:
    """Take this before appending a policy, factor, guard or install event, so their ids commit
    in order and the epoch names one state."""
    db.lock("policy and factors")


def advance_epoch(db: Backend, event_id: int) -> None:
    """Have every backend reload at its next statement. `event_id` is the last such event."""
    db.query("UPDATE linkgate.settings SET epoch = $1", event_id)
