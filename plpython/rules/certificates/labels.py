"""The outcomes of a sampled link, also after a rekey has moved it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ..calibration.outcomes import outcome_now
from ..link_keys import as_jsonb
from ..policy import Policy

KINDS = ("outcome", "finding", "rekey")
# The id, kind and body of each event of those kinds on a key, by id.
EventsOf = Callable[[str], Iterable[tuple[int, str, Mapping[str, Any]]]]


class Label(NamedTuple):
    event_id: int
    outcome: str


class Sampled(NamedTuple):
    key: str  # as it is today
    labels: list[Label]  # oldest first

    @property
    def outcome(self) -> str | None:
        return self.labels[-1].outcome if self.labels else None


def follow(policy: Policy, event_id: int, key: str, events_of: EventsOf) -> Sampled:
    """`event_id` wrote the row that was sampled, under `key`."""
    labels, arrived = set(), event_id
    while True:
        for id, kind, body in events_of(key):
            if kind != "rekey":
                labels.add(Label(id, outcome_now(policy, body)))
            elif id > arrived and "to" in body:
                key, arrived = as_jsonb(body["to"]), id
                break
        else:
            return Sampled(key, sorted(labels))
