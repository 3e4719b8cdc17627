"""A live server, as its postmaster.pid describes it."""

from dataclasses import dataclass
from pathlib import Path

import psutil

PID_FILE = "postmaster.pid"


@dataclass(frozen=True)
class Postmaster:
    pid: int
    port: str
    socket_directory: str
    status: str

    @classmethod
    def find(cls, data_directory: Path) -> "Postmaster | None":
        """None where the file is missing, or stale: its process id may be anyone's by now."""
        try:
            lines = (data_directory / PID_FILE).read_text(errors="replace").split("\n")
            pid = int(lines[0])
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        if not serves(abs(pid), data_directory):  # negative in single-user mode
            return None
        lines += [""] * 8  # the file grows while the server starts
        return cls(abs(pid), port=lines[3], socket_directory=lines[4], status=lines[7].strip())


def serves(pid: int, data_directory: Path) -> bool:
    """Whether this process is a PostgreSQL at work in this directory."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        if process.name() not in ("postgres", "postmaster"):
            return False
        return Path(process.cwd()) == data_directory.resolve()
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        # Root in a container may not see another user's working directory. Fall back on the
        # start time, which the file holds on its third line.
        return _started_with_file(pid, data_directory)


def _started_with_file(pid: int, data_directory: Path) -> bool:
    try:
        recorded = int((data_directory / PID_FILE).read_text(errors="replace").split("\n")[2])
        return abs(psutil.Process(pid).create_time() - recorded) < 60
    except (FileNotFoundError, IndexError, ValueError, psutil.NoSuchProcess):
        return False
