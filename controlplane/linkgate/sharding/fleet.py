"""Connections to the shards, and work done on each whatever becomes of the others."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

import psycopg

from linkgate.database import Connection, explain_error, records
from linkgate.errors import BadInput, LinkgateError, NoDatabase
from linkgate.sharding.shard_list import Shard
from linkgate.worker.endpoint import Endpoint

T = TypeVar("T")

# A standby will do for reading, but where a shard has several hosts its primary comes first.
_READING = {"application_name": "linkgate", "target_session_attrs": "any"}
_WRITING = {"application_name": "linkgate"}


@dataclass(frozen=True)
class Attempt(Generic[T]):
    """Exactly one of `value` and `error` is set."""

    shard: Shard
    value: T | None
    error: LinkgateError | None = None


class Fleet:
    def __init__(self, shards: Sequence[Shard], writes: bool = True) -> None:
        self.shards = shards
        defaults = _WRITING if writes else _READING
        self._endpoints = {s.name: Endpoint(s.dsn, "the database", defaults) for s in shards}
        self._identified: set[str] = set()

    def unchecked_connection(self, shard: Shard) -> Connection:
        return self._endpoints[shard.name].connection()

    def connection(self, shard: Shard) -> Connection:
        """Refuses a database that is not the shard that the list takes it for."""
        connection = self.unchecked_connection(shard)
        if shard.name not in self._identified:
            if not is_installed_as(connection, shard):
                raise NoDatabase("This database is no shard yet. Run `linkgate shards install`.")
            self._identified.add(shard.name)
        return connection

    def each(
        self, work: Callable[[Shard], T], shards: Iterable[Shard] | None = None
    ) -> list[Attempt[T]]:
        attempts: list[Attempt[T]] = []
        for shard in self.shards if shards is None else shards:
            try:
                attempts.append(Attempt(shard, work(shard)))
            except psycopg.Error as error:
                attempts.append(Attempt(shard, None, explain_error(error)))
            except LinkgateError as error:
                attempts.append(Attempt(shard, None, error))
        return attempts

    def close(self) -> None:
        for endpoint in self._endpoints.values():
            endpoint.close()


def is_installed_as(connection: Connection, shard: Shard) -> bool:
    """False where the database is no shard. Raises where it is another one."""
    try:
        rows = records(connection, "SELECT name, remainder, modulus FROM linkgate.shard")
    except psycopg.errors.UndefinedTable:
        return False
    if rows and tuple(rows[0].values()) != (shard.name, shard.remainder, shard.modulus):
        raise BadInput(
            "This database is shard {name}, remainder {remainder} of {modulus}".format(**rows[0])
            + f", but is listed as {shard.name}, remainder {shard.remainder} of {shard.modulus}. "
            "Correct the list of shards."
        )
    return bool(rows)


@contextmanager
def errors_naming(shard: Shard) -> Iterator[None]:
    """For work that stops at the first failure: says which shard it was."""
    try:
        yield
    except (LinkgateError, psycopg.Error) as error:
        failure = explain_error(error) if isinstance(error, psycopg.Error) else error
        named = LinkgateError(f"Shard {shard.name}: {failure}")
        named.exit_code = failure.exit_code
        raise named from error
