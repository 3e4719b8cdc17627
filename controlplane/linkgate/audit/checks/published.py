"""Which links were published under a seal, from the events alone.

The server's answer is linkgate._published, which a verification does not trust.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from linkgate.audit.checks.scratch import Scratch, Spool
from linkgate.audit.records import Event, Int8
from linkgate.plpython.rules.certificates import labels
from linkgate.plpython.rules.known_false import Falsity
from linkgate.plpython.rules.policy import Policy, parse

_VERSIONS = ("application", "legacy")
_KINDS = frozenset({*_VERSIONS, "removal", "queue", "review", *labels.KINDS, "erased"})
_UNSEALED = 2**63 - 1


class _Members(msgspec.Struct, gc=False, omit_defaults=True):
    """All that is read of an event with evidence, which may hold numbers too large to parse."""

    version: Int8 | None = None
    tier: str | None = None
    action: str | None = None
    name: str | None = None
    was: str | None = None
    reason: str | None = None


_decode = msgspec.json.decode
_read_members = msgspec.json.Decoder(_Members).decode


class _Guard(NamedTuple):
    id: int
    seal: int
    action: str


class Published(NamedTuple):
    event_id: int
    key: str
    tier: str | None


class PublishedReplay:
    def __init__(self, scratch: Scratch) -> None:
        columns = "link_table, link_key, id, seal, kind, version, tier, body"
        self._events = Spool(scratch, "published", columns)
        self._guards: dict[str | None, list[_Guard]] = {}
        self._policies: list[tuple[int, Event]] = []  # each with its seal
        self.names: dict[str | None, str] = {}  # of the tables that were renamed

    def add_event(self, event: Event, seal: int | None) -> None:
        kind, table, seal = event.kind, event.link_table, seal or _UNSEALED
        if kind == "policy":
            self._policies.append((seal, event))
        if kind not in _KINDS and kind != "guard":
            return
        try:
            members = _read_members(event.body)
        except (ValueError, RecursionError):
            return  # the checks of its own kind report it
        if kind == "erased":
            kind = members.was or kind
        if kind == "guard":
            if members.action in ("guard", "unguard"):
                self._guards.setdefault(table, []).append(_Guard(event.id, seal, members.action))
            if members.name:
                self.names[table] = members.name
        elif kind in _KINDS:
            body = None if kind in _VERSIONS else event.body
            if kind == "queue":
                body = msgspec.json.encode(members).decode()
            row = (event.id, seal, kind, members.version or 0, members.tier, body)
            self._events.add(table, event.link_key, *row)

    def under(self, table: str, seals: Sequence[int]) -> Iterator[tuple[int, Published]]:
        """Each of those seals with each link that was published under it, in one pass."""
        guarded = [
            (seal, guard, self._policy_under(seal))
            for seal in seals
            if (guard := self._guard_under(table, seal))
        ]
        rows = self._events.query(
            "SELECT link_key, id, seal, kind, version, tier, body FROM published"
            " WHERE link_table = ? ORDER BY link_key, id",
            table,
        )
        for _, group in groupby(rows, itemgetter(0)):
            events = list(group)
            for seal, guard, policy in guarded:
                if link := _published([each for each in events if each[2] <= seal], guard, policy):
                    yield seal, link

    def labels_of(self, table: str, key: str) -> list[tuple[int, str, dict[str, Any]]]:
        self._events.query(
            "CREATE INDEX IF NOT EXISTS by_link ON published (link_key) WHERE body IS NOT NULL"
        )
        rows = self._events.query(
            "SELECT id, kind, body FROM published"
            " WHERE link_key = ? AND link_table = ? AND body IS NOT NULL ORDER BY id",
            *(key, table),
        )
        return [(id, kind, _decode(body)) for id, kind, body in rows if kind in labels.KINDS]

    def _policy_under(self, seal: int) -> Policy:
        last = [event for its_seal, event in self._policies if its_seal <= seal][-1]
        return parse(_decode(last.body)["document"])

    def _guard_under(self, table: str, seal: int) -> int | None:
        last = max(
            (each for each in self._guards.get(table, ()) if each.seal <= seal), default=None
        )
        return last.id if last and last.action == "guard" else None


def _published(events: list[Any], guard: int, policy: Policy) -> Published | None:
    """A link's row is the highest version since its last removal."""
    highest, link, falsity = -1, None, Falsity()
    for key, id, _, kind, version, tier, body in events:
        if kind not in _VERSIONS:
            falsity.add(id, kind, _decode(body))
        elif id > guard and version >= highest:
            highest, link = version, Published(id, key, tier) if kind == "application" else None
        if kind == "removal":
            highest, link = -1, None
    return None if falsity.since(policy) else link
