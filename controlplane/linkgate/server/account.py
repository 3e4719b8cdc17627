"""The operating system's user that a server runs as. PostgreSQL refuses to be root."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linkgate.errors import BadInput


@dataclass(frozen=True)
class Account:
    uid: int
    gid: int

    @classmethod
    def for_data(cls, data_directory: Path) -> "Account":
        """The caller. For root: the data's owner, else LINKGATE_SERVER_USER, else nobody."""
        if os.geteuid() != 0:
            return cls(os.geteuid(), os.getegid())
        if data_directory.exists() and (found := data_directory.stat()).st_uid != 0:
            return cls(found.st_uid, found.st_gid)
        import pwd  # Windows has none, and must still show this package's help

        name = os.environ.get("LINKGATE_SERVER_USER") or "nobody"
        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            entry = None
        if entry is None or entry.pw_uid == 0:
            raise BadInput(
                f"PostgreSQL needs an unprivileged user, and {name!r} is not one. "
                "Set LINKGATE_SERVER_USER to a user that exists and is not root."
            )
        return cls(entry.pw_uid, entry.pw_gid)

    @property
    def is_caller(self) -> bool:
        return self.uid == os.geteuid()

    @property
    def process_options(self) -> dict[str, Any]:
        """Arguments that make `subprocess` start a program as this user."""
        return {} if self.is_caller else {"user": self.uid, "group": self.gid, "extra_groups": []}

    def can_enter(self, directory: Path) -> bool:
        if self.is_caller:
            return os.access(directory, os.X_OK)
        probe = ["/bin/sh", "-c", 'test -x "$0"', str(directory)]
        return subprocess.run(probe, cwd="/", **self.process_options).returncode == 0

    def make_directory(self, path: Path) -> None:
        """Create a directory that is this user's alone. Fails if the name is taken."""
        path.mkdir(0o700)
        if not self.is_caller:
            os.chown(path, self.uid, self.gid, follow_symlinks=False)
