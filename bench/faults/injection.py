"""Injects the faults: killed processes, exhausted connections, deadlocks and lost races."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from random import Random

import psutil
import psycopg
from psycopg.types.json import Jsonb

from bench.faults.client import SKIPPING, Client, key_of
from bench.faults.ledger import Ledger
from bench.faults.rig import MAX_CONNECTIONS, Rig, has_ended, wait_until
from bench.faults.workload import ADMIN, REVIEWER, WRITER, change_policy
from linkgate.database import Connection, scalar

_CLIENTS = f"usename IN ('{WRITER}', '{REVIEWER}', '{ADMIN}')"
_AUDIT = "application_name = 'linkgate audit'"
_IN_MID_WRITE = "state = 'active' AND backend_xid IS NOT NULL"
_AIMING_SECONDS = 3.0


class Faults:
    def __init__(self, rig: Rig, ledger: Ledger, chance: Random) -> None:
        self._rig, self._ledger, self._chance = rig, ledger, chance
        self.by_name: dict[str, Callable[[], bool]] = {
            "statement cancelled": lambda: self._signal("pg_cancel_backend", _CLIENTS),
            "backend terminated": lambda: self._signal("pg_terminate_backend", _CLIENTS),
            "audit backend terminated": lambda: self._signal("pg_terminate_backend", _AUDIT),
            "backend killed": lambda: self._kill_backend(_CLIENTS),
            "audit backend killed": lambda: self._kill_backend(_AUDIT),
            "worker killed": self._kill_worker,
            "server killed": self._kill_server,
            "connections exhausted": self._exhaust_connections,
            "deadlock": self._deadlock,
            "serialization failure": self._serialization_failure,
        }

    def _act_on_a_writer(self, db: Connection, whom: str, action: str = "pid") -> int:
        """Evaluates `action` on a backend as soon as one is caught writing, or else gives 0."""
        query = (
            f"SELECT {action} FROM"
            f" (SELECT pid FROM pg_stat_activity WHERE {whom} AND {_IN_MID_WRITE} LIMIT 1) AS one"
        )
        results: list[int] = []

        def caught() -> int:
            results.append(scalar(db, query) or 0)
            return results[-1]

        wait_until(caught, _AIMING_SECONDS, pause=0.001)
        return results[-1]

    def _signal(self, function: str, whom: str) -> bool:
        with self._rig.superuser() as db:
            return bool(self._act_on_a_writer(db, whom, f"{function}(pid)"))

    def _kill_backend(self, whom: str) -> bool:
        """PostgreSQL answers by ending every backend and recovering from its WAL."""
        with closing(self._rig.superuser()) as db:
            children = {child.pid: child for child in self._rig.postmaster().children()}
            if (victim := children.get(self._act_on_a_writer(db, whom))) is None:
                return False
            with suppress(psutil.NoSuchProcess):
                victim.kill()
            return wait_until(lambda: all(map(has_ended, children.values())), 10)

    def _kill_worker(self) -> bool:
        worker = self._chance.choice(self._rig.workers)
        with self._rig.superuser() as db:
            self._act_on_a_writer(db, f"usename = '{ADMIN}' AND application_name LIKE 'linkgate%'")
        if worker.poll() is not None:
            return False  # it died by itself, which the harness reports
        self._rig.kill_worker(worker)
        self._rig.start_worker()
        return True

    def _kill_server(self) -> bool:
        postmaster = self._rig.postmaster()
        with self._rig.superuser() as db:
            self._act_on_a_writer(db, self._chance.choice([_CLIENTS, _AUDIT]))
            postmaster.suspend()  # so that it starts no child between the listing and the killing
        processes = [*postmaster.children(), postmaster]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        ended = wait_until(lambda: all(map(has_ended, processes)))
        self._rig.server.start(self._rig.settings)
        return ended

    def _exhaust_connections(self) -> bool:
        """Takes every slot, the audit's too. It counts once a block has failed closed."""
        failed_closed = False
        with (
            self._rig.superuser() as db,
            closing(self._client(WRITER)) as writer,
            closing(self._client(ADMIN)) as admin,
        ):
            for client in (writer, admin):
                with client.surviving():
                    client.connection.execute("SELECT")
            with ExitStack() as held:
                for _ in range(3):
                    db.execute(
                        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {_AUDIT}"
                    )
                    with suppress(psycopg.OperationalError):
                        for _ in range(MAX_CONNECTIONS):
                            held.enter_context(closing(psycopg.connect(self._rig.dsn)))
                    if failed_closed := self._write(writer, 20) == ["LG010"]:
                        break
                with admin.surviving(), admin.transaction():  # must not settle for less audit
                    change_policy(admin, self._chance, audit="auto")
            self._write(writer, 20, commit=False)  # it also sends the block that it could not
        return failed_closed

    def _deadlock(self) -> bool:
        """Two writers take two links in opposite orders, with blocked claims in between."""
        one, other = self._ledger.token(), self._ledger.token()
        holding: list[str] = []

        def cross(first: str, second: str) -> list[str]:
            with (
                closing(self._client(WRITER)) as client,
                client.surviving() as failure,
                client.transaction(),
            ):
                self._store(client, first)
                holding.append(first)
                wait_until(lambda: len(holding) == 2, 10)
                blocked = [self._ledger.claim(f"{first}:{n}", 20) for n in range(8)]
                client.upsert(SKIPPING, [*blocked, self._ledger.claim(second, 100)])
            return failure

        with ThreadPoolExecutor(2) as pool:
            return ["40P01"] in pool.map(cross, (one, other), (other, one))

    def _serialization_failure(self) -> bool:
        """An old snapshot writes after another's write, retraction or deploy."""
        source, rival_role = self._ledger.token(), self._chance.choice([WRITER, REVIEWER, ADMIN])
        with (
            closing(self._client(WRITER)) as writer,
            closing(self._client(WRITER)) as other,
            closing(self._client(rival_role)) as rival,
            writer.surviving() as failure,
            writer.transaction(self._chance.choice(["REPEATABLE READ", "SERIALIZABLE"])),
        ):
            writer.connection.execute("SELECT")
            with rival.surviving():
                if rival_role != ADMIN:
                    with other.transaction():
                        self._store(other, source)
                with rival.transaction():
                    if rival_role == REVIEWER:
                        rival.act("retract(%s, %s, %s)", SKIPPING, Jsonb(key_of(source)))
                    elif rival_role == ADMIN:
                        change_policy(rival, self._chance)
            self._store(writer, source)
        return failure == ["40001"]

    def _client(self, role: str) -> Client:
        return Client(self._rig.dsn, role, self._ledger)

    def _store(self, client: Client, source: str) -> None:
        """Some tokens come with poor evidence, so one of several claims is sure to pass."""
        for _ in range(4):
            client.upsert(SKIPPING, [self._ledger.claim(source, 100)])

    def _write(self, client: Client, score: int, commit: bool = True) -> list[str]:
        with client.surviving() as failure, client.transaction(commit=commit):
            client.upsert(SKIPPING, [self._ledger.claim(self._ledger.token(), score)])
        return failure
