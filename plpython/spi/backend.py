"""One backend's handle on PostgreSQL: queries, changes of rights and calls from SQL."""

import importlib
import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from .errors import NOT_ALLOWED, RETRY, GateError, sqlstate_of

T = TypeVar("T")
Row = dict[str, Any]

_TYPES = {str: "text", type(None): "text", int: "int8", bool: "bool", bytes: "bytea"}
_MAX_PLANS = 500
_USES_OF_A_PLAN = 1000
_CLIENT_ENTRIES = {
    **dict.fromkeys(("submit", "submit_many", "check", "assess"), "clients.links"),
    **dict.fromkeys(("submit_staged", "check_staged", "describe"), "clients.staged"),
}

_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)
# JSONEncoder.encode builds this anew on every call, which is half the cost of a small value.
_encode = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, _encoder.default, json.encoder.encode_basestring, None, ":", ",", False, False, False
)


def to_json(value: Any) -> str:
    return "".join(_encode(value, 0))


class _Plan:
    """Planned again now and then: a scan that suited a small table would go quadratic when a bulk
    statement fills that table."""

    __slots__ = ("execute", "next_planning", "uses")

    def __init__(self) -> None:
        self.execute: Callable[[Sequence[Any]], Sequence[Row]]
        self.uses = self.next_planning = 0


class RawJson(str):
    """An entry's result that is JSON text already."""


def _type_of(value: Any) -> str:
    if isinstance(value, list):
        return _TYPES[type(value[0]) if value else str] + "[]"
    return _TYPES[type(value)]


class Backend:
    def __init__(self, plpy: Any, code_hash: str) -> None:
        self.plpy = plpy
        self.code_hash = code_hash
        self._plans: dict[tuple[str, ...], _Plan] = {}
        self._task: Callable[[], None] | None = None

    @cached_property
    def gate(self) -> Any:
        """The triggers and what they remember. The sealer's backend never needs them."""
        from .gate.triggers import Gate

        return Gate(self)

    def query(self, sql: str, *values: Any, types: Sequence[str] | None = None) -> Sequence[Row]:
        """Run a cached plan. Types follow the values; None is text, and so is an empty list's."""
        key = (sql, *(map(_type_of, values) if types is None else types))
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            plan = self._plans[key] = _Plan()
        if plan.uses == plan.next_planning:
            plan.execute = self.plpy.prepare(sql, key[1:]).execute
            plan.next_planning += _USES_OF_A_PLAN
        plan.uses += 1
        return plan.execute(values)

    def query_once(self, sql: str, *values: Any) -> Sequence[Row]:
        """Plan for these very rows, and keep nothing."""
        rows: Sequence[Row] = self.plpy.prepare(sql, list(map(_type_of, values))).execute(values)
        return rows

    def scalar(self, sql: str, *values: Any, types: Sequence[str] | None = None) -> Any:
        rows = self.query(sql, *values, types=types)
        return next(iter(rows[0].values())) if rows else None

    def lock(self, name: str) -> None:
        """Held until the transaction ends. A snapshot older than the last holder gets 40001."""
        self.query(
            "INSERT INTO linkgate.locks VALUES ($1, clock_timestamp())"
            " ON CONFLICT (name) DO UPDATE SET taken_at = EXCLUDED.taken_at",
            name,
        )

    def as_owner(self, task: Callable[[], T]) -> T:
        """For linkgate's own tables. Never touch a user's table or type with these rights."""
        return self.run_through("linkgate._as_owner", task)

    def as_proxy(self, task: Callable[[], T]) -> T:
        """For reading guarded tables, past row-level security."""
        return self.run_through("linkgate._as_proxy", task)

    def as_superuser(self, task: Callable[[], T]) -> T:
        """For DDL that runs no user's code."""
        return self.run_through("linkgate._as_superuser", task)

    def run_through(self, definer: str, task: Callable[[], T]) -> T:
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

    def call(self, entry: str, arguments: list[str | None]) -> str:
        """Run spi.MODULE.FUNCTION(backend, *arguments), for linkgate._answer to return or raise."""
        module, _, name = entry.rpartition(".")
        function = getattr(importlib.import_module(f".{module}", __package__), name)
        try:
            value = function(self, *arguments)
        except GateError as error:
            return to_json({"error": error.fields()})
        except self.plpy.SPIError as error:
            _, detail, hint, *_ = getattr(error, "spidata", (None, None, None))
            state = sqlstate_of(error)
            fields = GateError(state, str(error), hint or "Nothing was changed.", detail).fields()
            return to_json({"error": fields})
        return '{"value":' + (value if isinstance(value, RawJson) else to_json(value)) + "}"

    def call_as_client(self, entry: str, arguments: list[str | None]) -> str:
        if entry not in _CLIENT_ENTRIES:
            refusal = GateError(NOT_ALLOWED, "no such entry", "Call linkgate's public functions.")
            return to_json({"error": refusal.fields()})
        return self.call(f"{_CLIENT_ENTRIES[entry]}.{entry}", arguments)

    def raised(self, error: GateError) -> Exception:
        """For a trigger that cannot leave the raising to linkgate._answer."""
        # PostgreSQL starts the message with the exception's name.
        kind = type("linkgate", (self.plpy.Error,), {"__module__": "builtins"})
        exception: Exception = kind(error.message)
        exception.__dict__.update(error.fields())
        return exception
