"""The policies that a database has had."""

import tomllib
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from linkgate.database import Connection, records, scalar
from linkgate.errors import BadInput, Refused
from linkgate.plpython.rules.policy import Policy, PolicyError, parse
from linkgate.plpython.rules.policy.audit_warning import audit_warning
from linkgate.plpython.rules.policy.changes import Change
from linkgate.policy.file import to_toml

_SELECT = (
    "SELECT version, deployed_at, db_role, reason, amendment, changes, document, source"
    " FROM linkgate.policies"
)


@dataclass(frozen=True)
class Version:
    version: int
    deployed_at: datetime
    db_role: str
    reason: str
    amendment: bool
    changes: list[Change]
    document: dict[str, Any]  # with every default written out
    source: str | None

    @property
    def policy(self) -> Policy:
        return stored_policy(self.document)

    @property
    def text(self) -> str:
        """The file as it was deployed, unless it would now be read as some other policy."""
        with suppress(ValueError, RecursionError):
            if (
                self.source
                and parse(tomllib.loads(self.source)).document == parse(self.document).document
            ):
                return self.source
        return to_toml(self.document)


def stored_policy(document: Any) -> Policy:
    try:
        return parse(document)
    except PolicyError as error:
        raise Refused(
            f"This package cannot read the database's policy ({error.problems[0]}). If a newer "
            "linkgate deployed it, upgrade the package. Otherwise run `linkgate verify`."
        ) from None


def current_version(connection: Connection) -> int:
    """0 where no policy is deployed."""
    return int(scalar(connection, "SELECT coalesce(max(version), 0) FROM linkgate.policies"))


def history(connection: Connection, limit: int | None = None) -> list[Version]:
    """Newest first."""
    rows = records(connection, f"{_SELECT} ORDER BY event_id DESC LIMIT %s", [limit])
    return [_version(row) for row in rows]


def read_version(connection: Connection, number: int | None = None) -> Version:
    """That version, or the one in force."""
    latest = current_version(connection)
    if not latest:
        raise BadInput(
            "No policy is deployed. Write one with `linkgate policy init`, "
            "then run `linkgate policy deploy`."
        )
    wanted = latest if number is None else number
    rows = records(connection, f"{_SELECT} WHERE version = %s", [wanted])
    if not rows:
        raise BadInput(
            f"There is no policy version {number}: the latest is {latest}. "
            "`linkgate policy log` lists them."
        )
    return _version(rows[0])


def _version(row: dict[str, Any]) -> Version:
    return Version(**{**row, "changes": [Change(**change) for change in row["changes"]]})


def current_audit_warning(connection: Connection) -> str | None:
    """For the policy in force, or the defaults, as the last deploy or install found the server."""
    policy = read_version(connection).policy if current_version(connection) else parse({})
    return audit_warning(policy, scalar(connection, "SELECT audit_problem FROM linkgate.settings"))
