"""One backend's handle on PostgreSQL: queries, SQL templates and changes of rights."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from . import server_calls
from .errors import RETRY, GateError

T = TypeVar("T")
Row = dict[str, Any]

_TYPES = {str: "text", type(None): "text", int: "int8", bool: "bool", bytes: "bytea"}
_MAX_PLANS = 500
_SECONDS_ON_A_PLAN = 0.05
# An old snapshot would show a former owner. currtid2 finds a row's latest version.
_TABLE_OWNER_SQL = """
    SELECT relowner::int8, relrowsecurity AND relforcerowsecurity AS forced, relrowsecurity,
           current_setting('transaction_isolation') LIKE 'read%'
               OR currtid2('pg_catalog.pg_class', ctid) = ctid AS is_current
    FROM pg_class WHERE oid = $1::oid
"""


class TableOwner(NamedTuple):
    role: int
    is_forced: bool  # to obey row-level security
    has_row_security: bool


class _Plan:
    """Planned again once it has run for a while: a scan that suited a small table would go
    quadratic when a bulk statement fills that table."""

    __slots__ = ("execute", "seconds_left")

    def __init__(self) -> None:
        self.execute: Callable[[Sequence[Any]], Sequence[Row]]
        self.seconds_left = 0.0


def _type_of(value: Any) -> str:
    if isinstance(value, list):
        return _TYPES[type(value[0]) if value else str] + "[]"
    return _TYPES[type(value)]


class Backend:
    def __init__(self, plpy: Any, code_hash: str, sources: Mapping[str, str]) -> None:
        self.plpy = plpy
        self.code_hash = code_hash
        self._sources = sources
        self._plans: dict[tuple[str, ...], _Plan] = {}
        self._plans_past_security: dict[tuple[str, ...], _Plan] = {}
        self._table_owners: dict[int, TableOwner] = {}  # by oid
        self._task: Callable[[], None] | None = None

    def template(self, name: str) -> str:
        """sql/templates/NAME.sql, without the comment at its head."""
        return re.sub(r"\A(--.*\n|\n)*", "", self._sources[f"templates/{name}.sql"]).rstrip()

    def query(self, sql: str, *values: Any, types: Sequence[str] | None = None) -> Sequence[Row]:
        """Run a cached plan. Types follow the values; None is text, and so is an empty list's."""
        key = (sql, *(map(_type_of, values) if types is None else types))
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            plan = self._plans[key] = _Plan()
        if plan.seconds_left <= 0:
            plan.execute = self.plpy.prepare(sql, key[1:]).execute
            plan.seconds_left = _SECONDS_ON_A_PLAN
        start = perf_counter()
        rows = plan.execute(values)
        plan.seconds_left -= perf_counter() - start
        return rows

    def query_once(self, sql: str, *values: Any) -> Sequence[Row]:
        """Plan for these very rows, and keep nothing."""
        rows: Sequence[Row] = self.plpy.prepare(sql, list(map(_type_of, values))).execute(values)
        return rows

    def scalar(self, sql: str, *values: Any, types: Sequence[str] | None = None) -> Any:
        rows = self.query(sql, *values, types=types)
        return next(iter(rows[0].values())) if rows else None

    def query_own(
        self, sql: str, *values: Any, types: Sequence[str] | None = None
    ) -> Sequence[Row]:
        """One query with the owner's rights, at a cost that the row trigger can bear."""
        if not server_calls.path_is_pinned():  # a user's code has changed it
            return self.as_owner(lambda: self.query(sql, *values, types=types))
        return server_calls.as_role(self._owner, lambda: self.query(sql, *values, types=types))

    @cached_property
    def _owner(self) -> int:
        return int(self.as_owner(lambda: self.scalar("SELECT 'linkgate_owner'::regrole::int8")))

    def lock(self, name: str) -> None:
        """Held until the transaction ends. A snapshot older than the last holder gets 40001."""
        self.query(
            "INSERT INTO linkgate.locks VALUES ($1, clock_timestamp())"
            " ON CONFLICT (name) DO UPDATE SET taken_at = EXCLUDED.taken_at",
            name,
        )

    def as_owner(self, task: Callable[[], T]) -> T:
        """For linkgate's own tables. Never touch a user's table or type with these rights."""
        return self._run_through("linkgate._as_owner", task)

    def as_owner_of(self, table: int, task: Callable[[], T]) -> T:
        """For a user's table or types, which can run their owner's code. No row is hidden."""
        owner, forced, _ = self.owner_of(table)
        if not forced:
            return server_calls.as_role(owner, task)
        # PostgreSQL would not plan a query again for this change alone.
        usual, self._plans = self._plans, self._plans_past_security
        try:
            return server_calls.as_role(owner, task, past_forced_security=True)
        finally:
            self._plans = usual

    def owner_of(self, table: int) -> TableOwner:
        if table not in self._table_owners:
            rows = self.query_own(_TABLE_OWNER_SQL, table)
            if not (rows and rows[0]["is_current"]):
                raise GateError(RETRY, "the table was altered during this transaction", "Retry it.")
            self._table_owners[table] = TableOwner(*list(rows[0].values())[:3])
        return self._table_owners[table]

    def forget_owners(self) -> None:
        """For the start of each statement and job."""
        self._table_owners.clear()

    def as_superuser(self, task: Callable[[], T]) -> T:
        """For DDL that runs no user's code."""
        return self._run_through("linkgate._as_superuser", task)

    def _run_through(self, definer: str, task: Callable[[], T]) -> T:
        results: list[T] = []
        failures: list[Exception] = []

        def attempt() -> None:
            try:
                results.append(task())
            except Exception as failure:  # crossing SQL would lose its type
                failures.append(failure)

        self._task = attempt
        try:
            self.query(f"SELECT {definer}()")
        finally:
            self._task = None
        if failures:
            raise failures[0]
        if not results:  # the function now leads to other code, which has no task
            raise GateError(RETRY, "linkgate was upgraded during this statement", "Retry it.")
        return results[0]

    def run_task(self) -> None:
        task, self._task = self._task, None
        if task:
            task()

    def raised(self, error: GateError) -> Exception:
        """For a trigger that cannot leave the raising to linkgate._answer."""
        # PostgreSQL starts the message with the exception's name.
        kind = type("linkgate", (self.plpy.Error,), {"__module__": "builtins"})
        exception: Exception = kind(error.message)
        exception.__dict__.update(error.fields())
        return exception
