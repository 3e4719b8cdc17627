"""Which policy was in force at each point of the log, and which tables were under guard."""

import json
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import msgspec

from linkgate.audit.checks.bodies import parts_of
from linkgate.audit.checks.problems import Findings
from linkgate.audit.records import Event
from linkgate.plpython.rules.policy import Policy, Table, parse


class _GuardBody(msgspec.Struct):
    action: str
    has_rows: bool = False
    name: str | None = None


class Deploy(NamedTuple):
    id: int
    seal: int
    version: object
    policy: Policy | None  # the replay of the factors reports one that cannot be read


@dataclass
class Guard:
    event_id: int
    awaits_adoption: bool
    name: str  # the policy's, which is the lineage's until a rename


class _Step(NamedTuple):
    id: int
    seal: int
    action: str
    name: str


_NO_DEPLOY = Deploy(0, 0, None, None)


class Timeline:
    """Tables go by the lineage's names for them."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._deploys, self._ids = [_NO_DEPLOY], [0]
        self._steps: dict[str, list[_Step]] = defaultdict(list)
        self.guards: dict[str, Guard] = {}  # as of the last event
        # An epoch's events come before every verdict that names it, so no answer changes.
        self.listing_behind = lru_cache(maxsize=1024)(self._listing_behind)
        self.last_archive = 0  # before it, superseded events may be missing

    def add_policy(self, event: Event, seal: int) -> None:
        try:
            body = json.loads(event.body)
            deploy = Deploy(event.id, seal, body["version"], parse(body["document"]))
        except (LookupError, RecursionError, TypeError, ValueError):
            deploy = Deploy(event.id, seal, None, None)
        self._deploys.append(deploy)
        self._ids.append(event.id)

    def add_guard(self, event: Event, seal: int) -> None:
        try:
            body = msgspec.json.decode(event.body, type=_GuardBody)
        except (ValueError, RecursionError):
            self._findings.add("state", "its body names no action", event.id)
            return
        table = event.link_table or ""
        name = body.name or table
        if body.action == "guard":
            self.guards[table] = Guard(event.id, body.has_rows, name)
        elif body.action == "unguard":
            self.guards.pop(table, None)
        elif body.action == "adopted" and table in self.guards:
            self.guards[table].awaits_adoption = False
        elif body.action == "rename" and table in self.guards:
            self.guards[table].name = name
        if body.action in ("guard", "unguard", "rename"):
            self._steps[table].append(_Step(event.id, seal, body.action, name))

    @property
    def policy(self) -> Policy | None:
        return self._deploys[-1].policy

    def name_of(self, table: str, id: int = 2**63) -> str:
        steps = reversed(self._steps.get(table, ()))
        return next((s.name for s in steps if s.id <= id and s.action != "unguard"), table)

    def deploy_at(self, id: int) -> Deploy:
        return self._deploys[max(bisect_right(self._ids, id) - 1, 0)]

    def listing_at(self, table: str, id: int) -> Table | None:
        policy = self.deploy_at(id).policy
        return policy.tables.get(self.name_of(table, id)) if policy else None

    def _listing_behind(self, table: str, stamp: bytes) -> Table | None:
        """As the gate had it for that verdict. None under a policy that was rolled back."""
        epoch, version, _ = parts_of(stamp)
        return self.listing_at(table, epoch) if self.deploy_at(epoch).version == version else None

    def listings(self, table: str) -> list[Table]:
        moments = (*self._ids, *(step.id for step in self._steps.get(table, ())))
        return list(filter(None, (self.listing_at(table, id) for id in moments)))

    @cached_property
    def rewordings(self) -> list[Deploy]:
        """The deploys that changed what outcomes mean. Ask once the whole log is read."""
        return [
            after
            for before, after in pairwise(self._deploys)
            if before.policy and after.policy and before.policy.outcomes != after.policy.outcomes
        ]

    def policy_under(self, seal: int) -> Policy:
        policy = [each for each in self._deploys if each.seal <= seal][-1].policy
        if policy is None:
            raise LookupError
        return policy

    def guard_under(self, table: str, seal: int) -> int | None:
        steps = [s for s in self._steps.get(table, ()) if s.seal <= seal and s.action != "rename"]
        return steps[-1].id if steps and steps[-1].action == "guard" else None
