"""Puts a row to the rules that need no history, with the checks that need the server."""

import re
from time import time
from typing import TYPE_CHECKING, Any

from ...rules.claims import Claim, age_errors, flag_errors, wrong
from ...rules.names import quote
from ...rules.tuples import make
from ...rules.verdict import Rules
from ..backend import Backend, Row
from ..layout import Layout
from .activity import Decision

if TYPE_CHECKING:
    from .triggers import Gate

_MAY_NOT_FIT_JSONB = re.compile(r"\\u|\d[eE][+-]?\d{4}|\d{999}")


class Appraiser:
    def __init__(self, db: Backend, gate: "Gate", rules: Rules, layout: Layout) -> None:
        self._db, self._gate, self._rules = db, gate, rules
        self._table, self._key = layout.name, layout.table.key
        column, matchers = layout.table.columns, rules.policy.matchers
        self._flag, self._matcher = column["requires_review"], column["matcher"]
        self._evidence = column["evidence"]
        self._limits = rules.policy.gate
        self._roles = {name: each.roles for name, each in matchers.items() if each.roles}
        self._raw_json = layout.columns[self._evidence].type == "json"

    def appraise(
        self, row: Row, claim: Claim, reviewed: float | None, from_writer: bool = True
    ) -> Decision:
        """`row` gives what `claim` does not."""
        now = time()
        written = {**row, self._matcher: claim.matcher, self._evidence: claim.evidence}
        errors = self.row_errors(written, reviewed, now, from_writer)
        return make(Decision, (row, claim, self._rules.appraise(claim, now, errors), now, None))

    def row_errors(
        self, row: Row, reviewed: float | None, now: float, from_writer: bool = True
    ) -> list[str]:
        """Only a writer's claim has its age and role checked."""
        errors = age_errors(reviewed, now, self._limits if from_writer else None)
        if type(row[self._flag]) is not bool:
            errors += flag_errors(row[self._flag])
        for name in self._key:
            if row[name] is None:
                errors.append(wrong(name, None, "given, as part of the link's key"))
        if self._roles and from_writer and (roles := self._roles.get(row[self._matcher])):
            errors += self._role_errors(row[self._matcher], roles)
        if self._raw_json:
            errors += self._jsonb_errors(row[self._evidence])
        return errors

    def _role_errors(self, matcher: Any, roles: tuple[str, ...]) -> list[str]:
        allowed, role = self._gate.activity[self._table].allowed, self._gate.who["role"]
        if matcher not in allowed:
            allowed[matcher] = self._db.scalar(
                "SELECT EXISTS (SELECT FROM pg_roles"
                " WHERE rolname = ANY ($2) AND pg_has_role($1::name, oid, 'MEMBER'))",
                role,
                list(roles),
            )
        if allowed[matcher]:
            return []
        return [
            f"matcher: role {quote(role)} may not claim as {quote(matcher)}; "
            f"the policy allows {', '.join(roles)}"
        ]

    def _jsonb_errors(self, evidence: str | None) -> list[str]:
        """A json column takes text that the lineage's readers could not cast to jsonb."""
        if evidence and _MAY_NOT_FIT_JSONB.search(evidence):
            try:
                self._db.query("SELECT $1::jsonb IS NULL", evidence)
            except self._db.plpy.SPIError as error:
                if getattr(error, "sqlstate", "")[:2] not in ("22", "54", "0A"):
                    raise
                return [f"evidence: cannot be held as jsonb ({error})"]
        return []
