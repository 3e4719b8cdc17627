"""Django's PostgreSQL backend, changed only in how it makes and empties test databases.

The gate refuses TRUNCATE and has no switch, so a test database is emptied by making it again from
a pristine copy. Only a database that this module created has the comment that names such a copy.
"""

from typing import Any

import psycopg
from django.core.exceptions import ImproperlyConfigured
from django.db.backends.postgresql import base, creation, operations
from psycopg import sql

from linkgate.database import Connection, scalar
from linkgate.lifecycle.install import install
from linkgate.policy.deploy import deploy
from linkgate.policy.file import read_policy

_MARK = "A Django test database. linkgate makes it again from "
_MAY_NOT_INSTALL_SQL = (
    "SELECT to_regnamespace('linkgate') IS NOT NULL AND current_setting('is_superuser') = 'off'"
)


class DatabaseCreation(creation.DatabaseCreation):
    def create_test_db(self, *arguments: Any, **options: Any) -> str:
        name: str = super().create_test_db(*arguments, **options)
        if path := self.connection.settings_dict["TEST"].get("LINKGATE_POLICY"):
            with self._connect(name) as connection:
                deploy(connection, read_policy(path), "Guard the test database", amend=True)
        self._copy(name, _pristine(name))
        self.connection.ensure_connection()
        return name

    def _create_test_db(self, verbosity: int, autoclobber: bool, keepdb: bool = False) -> str:
        """Ahead of the migrations, which may call linkgate."""
        name: str = self._get_test_db_name()
        if keepdb and self._comment(name) not in (None, _MARK + _pristine(name)):
            raise ImproperlyConfigured(
                f"Database {name} was not made by linkgate's test backend. Check the TEST NAME, "
                "and if it is a test database, run the tests once without --keepdb."
            )
        super()._create_test_db(verbosity, autoclobber, keepdb)
        self._mark(name, _pristine(name))
        with self._connect(name) as connection:
            if not scalar(connection, _MAY_NOT_INSTALL_SQL):  # or it came with the TEMPLATE
                install(connection)
        return name

    def _clone_test_db(self, suffix: str, verbosity: int, keepdb: bool = False) -> None:
        super()._clone_test_db(suffix, verbosity, keepdb)
        clone = self.get_test_db_clone_settings(suffix)["NAME"]
        self._mark(clone, _pristine(self.connection.settings_dict["NAME"]))

    def _destroy_test_db(self, name: str, verbosity: int) -> None:
        super()._destroy_test_db(name, verbosity)
        self._execute("DROP DATABASE IF EXISTS {}", sql.Identifier(_pristine(name)))

    def reset_test_db(self) -> bool:
        """False, with nothing done, for any database but one that was made here."""
        name = self.connection.settings_dict["NAME"]
        _, marked, pristine = (self._comment(name) or "").partition(_MARK)
        if marked:
            self._copy(pristine, name)
            self._mark(name, pristine)
        return bool(marked)

    def _copy(self, source: str, target: str) -> None:
        self.connection.close()
        self.connection.close_pool()
        self._execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE datname = {} AND usename = current_user",
            target,
        )
        self._execute("DROP DATABASE IF EXISTS {}", sql.Identifier(target))
        self._execute("CREATE DATABASE {} TEMPLATE {}", *map(sql.Identifier, (target, source)))

    def _mark(self, name: str, pristine: str) -> None:
        self._execute("COMMENT ON DATABASE {} IS {}", sql.Identifier(name), _MARK + pristine)

    def _comment(self, name: str) -> str | None:
        """None where there is no such database."""
        comment = "concat(shobj_description(oid, 'pg_database'))"
        rows = self._execute(f"SELECT {comment} FROM pg_database WHERE datname = {{}}", name)
        return rows[0][0] if rows else None

    def _execute(self, statement: str, *parts: object) -> list[Any]:
        with self._nodb_cursor() as cursor:
            cursor.execute(sql.SQL(statement).format(*parts).as_string())
            return list(cursor.fetchall()) if cursor.description else []

    def _connect(self, name: str) -> Connection:
        """Without Django's adapters, which leave JSON as text."""
        given = self.connection.get_connection_params()
        plain = {"dbname": name, "context": None, "cursor_factory": None}
        return psycopg.connect(**given | plain, autocommit=True)


class DatabaseOperations(operations.DatabaseOperations):
    def execute_sql_flush(self, sql_list: list[str]) -> None:
        if self.connection.in_atomic_block or not self.connection.creation.reset_test_db():
            super().execute_sql_flush(sql_list)


class DatabaseWrapper(base.DatabaseWrapper):
    creation_class = DatabaseCreation
    ops_class = DatabaseOperations


def _pristine(name: str) -> str:
    return f"pristine_{name}"
