"""Starts and owns the server and the two workers that the faults strike."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random

import psutil
import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.types.json import Jsonb

from bench.faults.client import SKIPPING, TABLES
from bench.faults.workload import ADMIN, REVIEWER, WRITER, policy
from linkgate.audit.checkpoints import Checkpoint, read_checkpoints
from linkgate.audit.notes import generate_key
from linkgate.database import Connection, connect
from linkgate.lifecycle.install import install
from linkgate.server import Server, temporary_server

MAX_CONNECTIONS = 50
PATIENCE = 60.0
SETTINGS = {
    "fsync": "on",
    "synchronous_commit": "on",
    "max_connections": str(MAX_CONNECTIONS),
    "deadlock_timeout": "50ms",
    "checkpoint_timeout": "30s",
    "log_min_messages": "log",
}


def wait_until(
    condition: Callable[[], object], patience: float = PATIENCE, pause: float = 0.01
) -> bool:
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True


def has_ended(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


class Rig:
    def __init__(self, server: Server, settings: Mapping[str, str]) -> None:
        self.server, self.settings, self.dsn = server, settings, server.dsn()
        self._key_file = server.directory / "audit.key"
        self._checkpoints = server.directory / "checkpoints"
        self._key = generate_key(self._key_file, "example.org/faults")
        self.worker_log: Path = server.directory / "workers.log"
        self.workers: list[subprocess.Popen[bytes]] = []
        with connect(self.dsn) as db:
            install(db, starter=True)
            db.execute(
                f"CREATE ROLE {WRITER} LOGIN;"
                f" CREATE ROLE {REVIEWER} LOGIN IN ROLE linkgate_reviewer;"
                f" CREATE ROLE {ADMIN} LOGIN IN ROLE linkgate_admin;"
                f" GRANT USAGE ON SCHEMA db2 TO {WRITER};"
                f" GRANT SELECT, INSERT, UPDATE ON {', '.join(TABLES)} TO {WRITER};"
                f" GRANT SELECT ON {SKIPPING} TO {REVIEWER}"
            )
            db.execute(
                "SELECT linkgate.deploy_policy(%s, 'start', true)", [Jsonb(policy(Random(0)))]
            )
            db.execute("CHECKPOINT")

    def start_worker(self) -> None:
        arguments = [
            *("worker", "--dsn", make_conninfo(self.dsn, user=ADMIN), "--interval", "0.1"),
            *("--checkpoint-key", str(self._key_file), "--checkpoint-dir", str(self._checkpoints)),
            *("--checkpoint-interval", "0.5"),
        ]
        command = ["env", "-u", "LINKGATE_DB1_DSN", sys.executable, "-m", "linkgate", *arguments]
        with self.worker_log.open("ab") as log:
            self.workers.append(subprocess.Popen(command, stdout=log, stderr=log))

    def kill_worker(self, worker: "subprocess.Popen[bytes]") -> None:
        worker.kill()
        worker.wait()
        self.workers.remove(worker)

    def checkpoints(self) -> list[Checkpoint]:
        """What the workers signed. These are on disk, where no crash of the server undoes them."""
        return read_checkpoints(self._checkpoints, self._key.public)

    def postmaster(self) -> psutil.Process:
        if (pid := self.server.pid) is None:
            raise RuntimeError(f"The server has gone:\n{self.server.log_file.read_text()[-2000:]}")
        return psutil.Process(pid)

    def superuser(self) -> Connection:
        """Waits out a crash recovery."""
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return psycopg.connect(self.dsn, autocommit=True)
            except psycopg.OperationalError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.02)


@contextmanager
def running_rig(version: int, settings: Mapping[str, str] = SETTINGS) -> Iterator[Rig]:
    with temporary_server(version, settings) as server:
        rig = Rig(server, settings)
        try:
            for _ in range(2):
                rig.start_worker()
            yield rig
        finally:
            for worker in list(rig.workers):
                rig.kill_worker(worker)
