"""The second connection, through which audit rows outlive the client's rollback.

It is libpq itself, held in Python's memory. A dblink connection could be borrowed by anyone who may
call dblink's functions.
"""

import ctypes
import os
import select
import sys
import time
from collections.abc import Iterator, Sequence
from ctypes import c_char_p, c_int, c_void_p
from functools import cache
from glob import escape, glob

from ..rules.link_keys import literal
from ..rules.policy.audit_warning import REMEDY
from .backend import Backend
from .server_calls import has_free_slots

_PATIENCE = 60.0
_OPTIONS = {
    "search_path": "pg_catalog,pg_temp",
    # Waiting on a lock that the client itself holds would be a deadlock that nobody detects.
    "lock_timeout": "5s",
    "statement_timeout": "0",
    "idle_session_timeout": "10s",  # gives the slot back
    "default_transaction_read_only": "off",
    "default_transaction_isolation": "read\\ committed",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
}
_IDENTITY = "concat(extract(epoch FROM pg_postmaster_start_time()), ' ', current_database())"
_HERE_SQL = f"""
    SELECT {_IDENTITY} AS identity, current_database() AS database,
           pg_get_userbyid(10) AS superuser,
           current_setting('superuser_reserved_connections')::int4
               + coalesce(current_setting('reserved_connections', true)::int4, 0) AS reserved
"""
_COMMAND_OK, _TUPLES_OK = 1, 2
_SIGNATURES = {
    "PQconnectdbParams": (c_void_p, c_void_p, c_void_p, c_int),
    "PQstatus": (c_int, c_void_p),
    "PQerrorMessage": (c_char_p, c_void_p),
    "PQsocket": (c_int, c_void_p),
    "PQfinish": (None, c_void_p),
    "PQrequestCancel": (c_int, c_void_p),
    "PQsendQuery": (c_int, c_void_p, c_char_p),
    "PQsendQueryPrepared": (c_int, c_void_p, c_char_p, c_int, c_void_p, c_void_p, c_void_p, c_int),
    "PQconsumeInput": (c_int, c_void_p),
    "PQisBusy": (c_int, c_void_p),
    "PQgetResult": (c_void_p, c_void_p),
    "PQresultStatus": (c_int, c_void_p),
    "PQntuples": (c_int, c_void_p),
    "PQclear": (None, c_void_p),
}


class ConnectionDown(Exception):
    HINT = f'{REMEDY} Or deploy audit = "transactional".'


def libpq_names(prefixes: Sequence[str]) -> Iterator[str]:
    """Red Hat's server brings a copy with a name of its own, such as libpq.so.private16-5."""
    for prefix in prefixes:
        for pattern in ("libpq.so.5", "libpq.5.dylib", "libpq.so.*"):
            yield from sorted(glob(os.path.join(escape(prefix), "lib*", pattern)), reverse=True)
    yield from ("libpq.so.5", "libpq.5.dylib")  # wherever the system's loader looks


@cache
def _libpq() -> ctypes.CDLL:
    server = os.path.dirname(os.path.dirname(os.path.realpath("/proc/self/exe")))
    for name in libpq_names([server, sys.prefix]):
        try:
            library = ctypes.CDLL(name)
        except OSError:
            continue
        for function, (result, *arguments) in _SIGNATURES.items():
            getattr(library, function).restype = result
            getattr(library, function).argtypes = arguments
        return library
    raise ConnectionDown("the server's Python cannot find libpq")


def _strings(values: Sequence[str]) -> "ctypes.Array[c_char_p]":
    return (c_char_p * (len(values) + 1))(*map(str.encode, values))  # the last stays null


def _own_address() -> tuple[str, str]:
    """From the running server, never from stored text, which a restored copy would share."""
    with open("postmaster.pid", encoding="utf-8") as file:  # backends run in the data directory
        port, socket_folder, address = file.read().split("\n")[3:6]
    wildcard = address in ("*", "0.0.0.0", "::")
    return socket_folder or ("localhost" if wildcard else address), port.strip()


class SecondConnection:
    def __init__(self, db: Backend, role: str | None) -> None:
        """Connects as `role`, or else as the cluster's first superuser."""
        self._db = db
        self._pq = _libpq()
        # Not at once: while a first install proves the connection, that role is not committed.
        self._set_role = "SET ROLE linkgate_owner;" if role is None else ""
        self._prepared: dict[str, str] = {}
        here = db.query_own(_HERE_SQL)[0]
        host, port = _own_address()
        parameters = {
            "host": host,
            "port": port,
            "dbname": here["database"],
            "user": role or here["superuser"],
            "application_name": "linkgate audit",
            "client_encoding": "UTF8",
            "connect_timeout": "10",
            "options": " ".join(f"-c {name}={value}" for name, value in _OPTIONS.items()),
        }
        self._connection = self._pq.PQconnectdbParams(
            _strings(list(parameters)), _strings(list(parameters.values())), 0
        )
        if self._pq.PQstatus(self._connection) != 0:
            raise self._failure()
        # The server turns an ordinary login away at this same point: once it holds a slot.
        if not has_free_slots(here["reserved"]):
            raise self._failure("the only free connection slots are reserved ones")
        self._poller = select.poll()
        self._poller.register(self._pq.PQsocket(self._connection), select.POLLIN)
        if not self._run(f"SELECT WHERE {_IDENTITY} = {literal(here['identity'])}"):
            raise self._failure("the connection leads to another server")

    @property
    def is_open(self) -> bool:
        return bool(self._connection)

    def send(self, statement: str, *values: str) -> None:
        """Start a statement, whose parameters are text. `wait` ends it."""
        name = self._prepared.get(statement)
        if name is None:
            name, types = f"s{len(self._prepared)}", ", ".join(["text"] * len(values))
            self._run(f"{self._set_role} PREPARE {name} ({types}) AS {statement}")
            self._prepared[statement] = name
        if not self._pq.PQsendQueryPrepared(
            self._connection, name.encode(), len(values), _strings(values), None, None, 0
        ):
            raise self._failure()

    def wait(self, cancellable: bool = False) -> int:
        """Returns the number of rows, once the statement has committed."""
        pq, rows, problem = self._pq, 0, None
        deadline = time.monotonic() + _PATIENCE
        while True:
            while pq.PQisBusy(self._connection):
                if not self._poller.poll(100):
                    if cancellable:
                        self._allow_cancel()
                    if time.monotonic() > deadline:
                        pq.PQrequestCancel(self._connection)
                        raise self._failure(f"no answer in {_PATIENCE:g} s")
                if not pq.PQconsumeInput(self._connection):
                    raise self._failure()
            result = pq.PQgetResult(self._connection)
            if not result:
                break
            if pq.PQresultStatus(result) not in (_COMMAND_OK, _TUPLES_OK):
                problem = self._message()
            rows = pq.PQntuples(result)
            pq.PQclear(result)
        if problem is not None:
            raise self._failure(problem)
        return rows

    def run(self, statement: str, *values: str) -> int:
        self.send(statement, *values)
        return self.wait()

    def close(self) -> None:
        if self._connection:
            self._pq.PQfinish(self._connection)
            self._connection = None

    def _allow_cancel(self) -> None:
        """Any query lets a cancel or a timeout through."""
        try:
            self._db.query("SELECT")
        except self._db.plpy.SPIError:
            self._pq.PQrequestCancel(self._connection)  # or it would keep its slot while it waits
            self.close()
            raise

    def _run(self, sql: str) -> int:
        if not self._pq.PQsendQuery(self._connection, sql.encode()):
            raise self._failure()
        return self.wait()

    def _message(self) -> str:
        return str(self._pq.PQerrorMessage(self._connection).decode(errors="replace").strip())

    def _failure(self, problem: str | None = None) -> ConnectionDown:
        failure = ConnectionDown(problem or self._message())
        self.close()
        return failure
