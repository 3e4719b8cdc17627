"""One server and its directory: create it, start it, reach it and stop it."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from psycopg.conninfo import make_conninfo

from linkgate.errors import BadInput, NoDatabase
from linkgate.server import sockets
from linkgate.server.account import Account
from linkgate.server.binaries import DEFAULT_VERSION, installation
from linkgate.server.locks import exclusive
from linkgate.server.postmaster import PID_FILE, Postmaster, serves

SUPERUSER = "postgres"
STOP_SIGNALS = {"smart": "SIGTERM", "fast": "SIGINT", "immediate": "SIGQUIT"}
_PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.02


class Server:
    """A PostgreSQL whose data, log and socket are under `directory`.

    `version` defaults to that of the data already there, else the newest supported.
    """

    def __init__(self, directory: Path, version: int | None = None) -> None:
        if sys.platform == "win32":
            raise NoDatabase(
                "The embedded server does not run on Windows. Run it under WSL or use Docker. "
                "Commands that take --dsn work from here."
            )
        self.directory = Path(directory).resolve()
        self.data_directory = self.directory / "data"
        self.log_file = self.directory / "server.log"
        self._socket_entry = self.directory / "socket"
        self._wanted_version = version

    @property
    def version(self) -> int:
        try:
            stored = (self.data_directory / "PG_VERSION").read_text(errors="replace").strip()
        except (FileNotFoundError, NotADirectoryError):
            return self._wanted_version or DEFAULT_VERSION
        if not stored.isdecimal():
            raise BadInput(
                f"{self.data_directory} is not the data of a supported PostgreSQL. "
                "Choose another directory."
            )
        if self._wanted_version not in (None, int(stored)):
            raise BadInput(
                f"{self.directory} holds the data of PostgreSQL {stored}, which version "
                f"{self._wanted_version} cannot read. Start it as version {stored}, or choose "
                "another directory and move the data with pg_dump."
            )
        return int(stored)

    @property
    def pid(self) -> int | None:
        postmaster = Postmaster.find(self.data_directory)
        return postmaster.pid if postmaster else None

    @property
    def running(self) -> bool:
        return self.pid is not None

    def dsn(self, dbname: str = "postgres", user: str = SUPERUSER) -> str:
        """A libpq connection string for the running server. It stays valid across restarts."""
        postmaster = Postmaster.find(self.data_directory)
        if postmaster is None or not postmaster.socket_directory:
            raise NoDatabase(
                f"No server is running in {self.directory}. Start it with `linkgate server start`."
            )
        return make_conninfo(
            host=postmaster.socket_directory, port=postmaster.port, dbname=dbname, user=user
        )

    def program(self, name: str) -> Path:
        """The path of one of this version's programs, such as psql or pg_dump."""
        path = installation(self.version) / "bin" / name
        if not path.is_file():
            raise NoDatabase(
                f"There is no {path}. If it was removed, delete {path.parents[1]} and it will be "
                "downloaded again."
            )
        return path

    def run(self, name: str, *arguments: str | Path) -> str:
        """Run one of the server's programs as the server's own user, and return its output."""
        finished = subprocess.run(
            [self.program(name), *arguments],
            capture_output=True,
            text=True,
            errors="replace",
            **self.process_options(),
        )
        if finished.returncode:
            raise NoDatabase(f"{name} failed: {(finished.stderr or finished.stdout).strip()}")
        return str(finished.stdout)

    def clone(self, source_dsn: str, *options: str) -> None:
        """Take this server's data from another by pg_basebackup. With "-R" it is a standby."""
        with self._locked():
            self._create_data("pg_basebackup", "-d", source_dsn, "--checkpoint=fast", *options)

    def start(self, settings: Mapping[str, str] | None = None) -> None:
        """Create the data if there is none, and return once the server accepts connections.

        `settings` last until it stops. A server that is already running is left as it is.
        """
        settings = settings or {}
        installation(self.version)
        with self._locked():
            if self.running:
                return
            if not (self.data_directory / "PG_VERSION").exists():
                self._initialise(durable=settings.get("fsync") != "off")
            self._launch(settings)

    def stop(self, mode: str = "fast") -> None:
        """Return once the server has gone. The modes are pg_ctl's: smart, fast and immediate."""
        if mode not in STOP_SIGNALS:
            raise BadInput(f"There is no stop mode {mode!r}. Use {', '.join(STOP_SIGNALS)}.")
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.Signals[STOP_SIGNALS[mode]])
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while serves(pid, self.data_directory):
                if time.monotonic() > deadline:
                    raise NoDatabase(
                        f"The server (process {pid}) is still shutting down. See {self.log_file}, "
                        "or stop it in mode immediate."
                    )
                time.sleep(_POLL_SECONDS)
        sockets.release(self._socket_entry)

    @property
    def _account(self) -> Account:
        return Account.for_data(self.data_directory)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.directory.mkdir(0o755, parents=True, exist_ok=True)
            with exclusive(self.directory / "lock", f"another command in {self.directory}"):
                yield
        except OSError as error:
            raise BadInput(
                f"Cannot keep a server in {self.directory}: {error}. "
                "Choose a directory that you can write to."
            ) from error

    def process_options(self) -> dict[str, Any]:
        """None of the caller's PYTHON*, PG* or LD_* variables, nor its virtualenv, gets through."""
        prefix = installation(self.version)
        if not self._account.can_enter(prefix):
            raise NoDatabase(
                f"The server's user (id {self._account.uid}) cannot reach {prefix}. "
                "Set LINKGATE_CACHE to a directory that every user can read."
            )
        environment = {
            "PATH": os.pathsep.join([str(prefix / "bin"), os.defpath]),
            "PYTHONHOME": str(prefix),
            "PYTHONNOUSERSITE": "1",
            "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        }
        return {
            "env": environment,
            "cwd": "/",
            "stdin": subprocess.DEVNULL,
            **self._account.process_options,
        }

    @contextmanager
    def _reaching(self, folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
        """A name by which the server's user can reach its `folder`, and the options to use it.

        Root's home is closed to other users. Handing over an open descriptor gives the server
        this one folder, and changes no permission above it.
        """
        options = self.process_options()
        if self._account.can_enter(self.directory):
            yield str(folder), options
            return
        if sys.platform != "linux":
            raise BadInput(
                f"The server's user (id {self._account.uid}) cannot reach {self.directory}. "
                "Choose a directory whose parents every user can enter."
            )
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{descriptor}", {**options, "pass_fds": [descriptor]}
        finally:
            os.close(descriptor)

    def _initialise(self, durable: bool) -> None:
        self._create_data(
            "initdb",
            f"--username={SUPERUSER}",
            "--encoding=UTF8",
            "--auth-local=trust",
            "--auth-host=scram-sha-256",
            *([] if durable else ["--no-sync"]),
        )

    def _create_data(self, program: str, *options: str) -> None:
        """Fill a folder aside and rename it, so that an interruption leaves no half a cluster."""
        if self.data_directory.exists() and any(self.data_directory.iterdir()):
            raise BadInput(f"{self.data_directory} already holds files. Choose another directory.")
        unfinished = self.directory / "data.unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        self._account.make_directory(unfinished)
        with self._reaching(unfinished) as (name, process_options):
            finished = subprocess.run(
                [self.program(program), "-D", name, *options],
                capture_output=True,
                text=True,
                errors="replace",
                **process_options,
            )
        if finished.returncode:
            raise NoDatabase(f"{program} failed in {self.directory}: {finished.stderr.strip()}")
        unfinished.rename(self.data_directory)

    def _launch(self, settings: Mapping[str, str]) -> None:
        socket_directory = sockets.prepare(self._socket_entry, self._account)
        # No server is running here, but PostgreSQL would believe any process with the old id.
        for stale in (self.data_directory / PID_FILE, *socket_directory.glob(".s.PGSQL.*")):
            stale.unlink(missing_ok=True)
        private = {"listen_addresses": "", "unix_socket_directories": str(socket_directory)}
        settings = {**private, **settings}
        flags = [part for name, value in settings.items() for part in ("-c", f"{name}={value}")]
        log_flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
        with (
            open(os.open(self.log_file, log_flags, 0o600), "ab") as log,
            self._reaching(self.data_directory) as (name, options),
        ):
            log_start = log.tell()
            process = subprocess.Popen(
                [self.program("postgres"), "-D", name, *flags],
                stdout=log,
                stderr=log,
                start_new_session=True,  # it outlives this command, and its terminal's Ctrl-C
                **options,
            )
        threading.Thread(target=process.wait, daemon=True).start()  # leave no zombie
        self._await_ready(process, log_start)

    def _await_ready(self, process: "subprocess.Popen[bytes]", log_start: int) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while process.returncode is None:
            postmaster = Postmaster.find(self.data_directory)
            if postmaster and postmaster.status in ("ready", "standby"):
                return
            if time.monotonic() > deadline:
                raise NoDatabase(f"The server is still starting. Follow it in {self.log_file}.")
            time.sleep(_POLL_SECONDS)
        sockets.release(self._socket_entry)
        with self.log_file.open("rb") as log:
            log.seek(log_start)
            last_lines = log.read().decode(errors="replace").splitlines()[-10:]
        raise NoDatabase("\n".join([f"The server did not start. {self.log_file}:", *last_lines]))


@contextmanager
def temporary_server(
    version: int = DEFAULT_VERSION,
    settings: Mapping[str, str] | None = None,
    *,
    start: bool = True,
) -> Iterator[Server]:
    """A server that is stopped and deleted afterwards. Pass `start=False` to `clone` into it."""
    with tempfile.TemporaryDirectory(prefix="linkgate-") as directory:
        server = Server(Path(directory), version)
        if os.geteuid() == 0:
            os.chmod(directory, 0o711)
        try:
            if start:
                server.start(settings)
            yield server
        finally:
            server.stop("immediate")
