"""Which links were published under a seal, from the events alone.

The server's answer is linkgate._published, which a verification does not trust.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from linkgate.audit.checks.facts import Fact, Facts
from linkgate.audit.checks.timeline import Timeline
from linkgate.plpython.rules.certificates import labels
from linkgate.plpython.rules.known_false import Falsity
from linkgate.plpython.rules.policy import Policy


class Published(NamedTuple):
    event_id: int
    key: str
    tier: str | None


class PublishedReplay:
    """No draw rests on an archived event, whose link may be erased now, so those are left out."""

    def __init__(self, facts: Facts, timeline: Timeline) -> None:
        self._facts, self._timeline = facts, timeline
        self._labels: dict[tuple[str, str], list[tuple[int, str, dict[str, Any]]]] = {}

    def under(self, table: str, seals: Sequence[int]) -> Iterator[tuple[int, Published]]:
        """Each of those seals with each link that was published under it, in one pass."""
        guarded = [
            (seal, guard, self._timeline.policy_under(seal))
            for seal in seals
            if (guard := self._timeline.guard_under(table, seal))
        ]
        for link in self._facts.links():
            for seal, guard, policy in guarded if link.table == table else ():
                facts = [each for each in link.facts if each.seal <= seal and not each.archived_by]
                if published := _published(facts, guard, policy):
                    yield seal, published

    def read_labels(self, table: str, keys: set[str]) -> None:
        """To read many at once costs no more than one pass over the log."""
        self._labels |= {(table, key): [] for key in keys}
        for each in self._facts.of(table, keys):
            if _kind(each) in labels.KINDS:
                label = (each.id, _kind(each), msgspec.to_builtins(each.body))
                self._labels[table, each.key].append(label)

    def labels_of(self, table: str, key: str) -> list[tuple[int, str, dict[str, Any]]]:
        if (table, key) not in self._labels:
            self.read_labels(table, {key})
        return self._labels[table, key]


def _kind(fact: Fact) -> str:
    return (fact.kind == "erased" and fact.body.was) or fact.kind


def _published(facts: list[Fact], guard: int, policy: Policy) -> Published | None:
    """A link's row is the highest version since its last removal."""
    highest, link, falsity = -1, None, Falsity()
    for fact in facts:
        kind, version = _kind(fact), fact.body.version or 0
        if kind not in ("application", "legacy"):
            falsity.add(fact.id, kind, fact.body)
        elif fact.id > guard and version >= highest:
            highest = version
            link = Published(fact.id, fact.key, fact.body.tier) if kind == "application" else None
        if kind == "removal":
            highest, link = -1, None
    return None if falsity.since(policy) else link
