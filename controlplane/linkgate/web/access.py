"""Who may use the page, and the database connection on which each of them works."""

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Lock
from typing import NamedTuple

import psycopg
from psycopg.conninfo import make_conninfo

from linkgate.database import Connection, connect, scalar
from linkgate.database.connections import read_dsn
from linkgate.errors import LinkgateError, NoDatabase, Refused
from linkgate.review.answers import Answered
from linkgate.review.worklist import reserve

_HANG_UP_AFTER = 15 * 60
_SIGN_OUT_AFTER = 12 * 3600
# So that a database that has gone quiet is reported, and not waited for.
_TIMEOUTS = {"connect_timeout": "10", "tcp_user_timeout": "30000", "keepalives_idle": "20"}
_IS_REVIEWER = """
    SELECT has_table_privilege('linkgate.review_queue', 'SELECT')
       AND has_function_privilege('linkgate.reserve(text[], text)', 'EXECUTE')"""


def new_secret() -> str:
    return secrets.token_urlsafe(24)


def is_secret(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode(), secret.encode())


class Notice(NamedTuple):
    text: str
    tone: str = "warn"  # or good


@dataclass(eq=False)
class Visit:
    """One signed-in browser. Its requests take turns on one connection."""

    dsn: str = field(repr=False)
    role: str = ""
    form_secret: str = field(default_factory=new_secret, repr=False)
    holder: str = field(default_factory=new_secret)  # its name among the reservations
    last_answer: tuple[Answered, str] | None = None  # with the address where it was given
    notice: Notice | None = None  # for the next page that is shown
    turn: Lock = field(default_factory=Lock)
    active_at: float = field(default_factory=time.monotonic)
    _connection: Connection | None = None

    def connection(self) -> Connection:
        """Connects again if the database has been away."""
        if self._connection:
            try:
                self._connection.execute("")
            except psycopg.Error:
                self.hang_up()
        if not self._connection:
            self._connection = connect(self.dsn)
            self._connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        return self._connection

    def let_go(self) -> None:
        """Frees the link that is open. Failing that, its reservation runs out by itself."""
        if self._connection:
            with suppress(LinkgateError, psycopg.Error):
                reserve(self._connection, [], self.holder)

    def hang_up(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


class Access:
    """Either a token lets anyone in as the DSN's role, or each reviewer gives their own."""

    def __init__(self, dsn: str | None, sign_in: bool = False) -> None:
        self.token = None if sign_in else new_secret()
        self._settings = _TIMEOUTS | read_dsn(dsn)
        self._visits: dict[str, Visit] = {}

    def check(self) -> None:
        """Raises now what would stop everyone who has the token."""
        if self.token:
            self.leave(self.enter())

    def enter(self) -> str:
        """The new visit's cookie."""
        return self._admit(Visit(self._dsn_with()))

    def sign_in(self, role: str, password: str) -> str:
        # Left blank, either would be filled in from this process's own environment.
        if not (role and password) or "\0" in role + password:
            raise Refused("Give both your role and your password.")
        visit = Visit(self._dsn_with(user=role, password=password))
        try:
            asked = visit.connection().pgconn.used_password
        except NoDatabase as error:
            if "FATAL" in str(error) and ("authentication" in str(error) or "role" in str(error)):
                raise Refused("The database did not accept that role and password.") from None
            raise
        if not asked:
            visit.hang_up()
            raise Refused(
                "The database let this role in without asking for its password, so anyone could "
                "use it. Ask for scram-sha-256 in pg_hba.conf for connections from this page."
            )
        return self._admit(visit)

    def visit(self, cookie: str | None) -> Visit | None:
        self._tidy()
        if visit := self._visits.get(cookie or ""):
            visit.active_at = time.monotonic()
        return visit

    def leave(self, cookie: str) -> None:
        if visit := self._visits.pop(cookie, None):
            visit.let_go()
            visit.hang_up()

    def close(self) -> None:
        for cookie in list(self._visits):
            self.leave(cookie)

    def _dsn_with(self, **login: str) -> str:
        return make_conninfo("", **self._settings | login)

    def _admit(self, visit: Visit) -> str:
        try:
            connection = visit.connection()
            visit.role = scalar(connection, "SELECT current_user")
            if not scalar(connection, _IS_REVIEWER):
                raise Refused(f"{visit.role} may not review. Ask for the role linkgate_reviewer.")
        except BaseException:
            visit.hang_up()
            raise
        cookie = new_secret()
        self._visits[cookie] = visit
        return cookie

    def _tidy(self) -> None:
        for cookie, visit in list(self._visits.items()):
            idle = time.monotonic() - visit.active_at
            if idle > _HANG_UP_AFTER and visit.turn.acquire(blocking=False):
                visit.hang_up()
                if idle > _SIGN_OUT_AFTER:
                    self.leave(cookie)
                visit.turn.release()
