"""Who is writing, and under which matchers' names they may."""

from ..pg.backend import Backend
from ..pg.json_text import json_members
from ..rules.names import quote


class Writer:
    def __init__(self, db: Backend, who: dict[str, str]) -> None:
        self._db = db
        self.who = who  # the members that name them in an event
        self.members = json_members(who)
        self._is_member: dict[tuple[str, ...], bool] = {}

    def role_errors(self, matcher: str, roles: tuple[str, ...]) -> list[str]:
        role = self.who["role"]
        if roles not in self._is_member:
            self._is_member[roles] = self._db.scalar(
                "SELECT EXISTS (SELECT FROM pg_roles"
                " WHERE rolname = ANY ($2) AND pg_has_role($1::name, oid, 'MEMBER'))",
                role,
                list(roles),
            )
        if self._is_member[roles]:
            return []
        return [
            f"matcher: role {quote(role)} may not claim as {quote(matcher)}; "
            f"the policy allows {', '.join(roles)}"
        ]
