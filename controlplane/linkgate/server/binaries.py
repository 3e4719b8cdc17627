"""The cache of PostgreSQL installations, one for each major version and Python."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

from linkgate.errors import BadInput, NoDatabase
from linkgate.server.locks import exclusive

VERSIONS = (15, 16, 17, 18)
DEFAULT_VERSION = 18
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
DEFAULT_PYTHON = "3.11"  # PL/Python's triggers run faster under it than under later ones
_NOT_BUILT = {(15, "3.14")}  # by conda-forge
_CHOOSE_ANOTHER = "Set LINKGATE_CACHE to a directory that only you can write to."


def cache_directory() -> Path:
    """Create the cache if need be. Programs run from it, so nobody else may be able to write."""
    if chosen := os.environ.get("LINKGATE_CACHE"):
        cache = Path(chosen)
    elif os.geteuid() == 0:
        cache = Path("/var/cache/linkgate")  # root's home is closed to the server's user
    else:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "linkgate"
    cache = cache.resolve()
    try:
        for folder in (*reversed(cache.parents), cache):
            if not folder.exists():
                folder.mkdir(0o755, exist_ok=True)
                folder.chmod(0o755)
    except OSError as error:
        raise NoDatabase(f"Cannot create {cache}: {error.strerror}. {_CHOOSE_ANOTHER}") from error
    _require_private(cache)
    return cache


def _require_private(cache: Path) -> None:
    for folder in (cache, *cache.parents):
        found = folder.stat()
        # In a sticky parent such as /tmp others can add entries, but cannot replace ours.
        sticky_parent = folder != cache and found.st_mode & stat.S_ISVTX
        foreign_group = found.st_mode & stat.S_IWGRP and found.st_gid not in (0, os.getegid())
        shared = (found.st_mode & stat.S_IWOTH or foreign_group) and not sticky_parent
        if shared or found.st_uid not in (0, os.geteuid()):
            raise NoDatabase(
                f"Another user can write to {folder}, and so could replace the programs in "
                f"{cache}. {_CHOOSE_ANOTHER}"
            )


def server_python(version: int) -> str:
    python = os.environ.get("LINKGATE_SERVER_PYTHON") or DEFAULT_PYTHON
    built = [each for each in PYTHONS if (version, each) not in _NOT_BUILT]
    if python not in built:
        raise BadInput(
            f"LINKGATE_SERVER_PYTHON is {python!r}, and PostgreSQL {version} has no build with it. "
            f"Choose one of {', '.join(built)}."
        )
    return python


def installation(version: int) -> Path:
    """The prefix that holds this major version, downloaded on first use."""
    if version not in VERSIONS:
        raise BadInput(
            f"PostgreSQL {version} is not supported. Choose {VERSIONS[0]} to {VERSIONS[-1]}."
        )
    prefix = cache_directory() / f"postgresql-{version}-python-{server_python(version)}"
    # Packages embed their prefix, so an installation cannot be built aside and renamed into place.
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    lock_file = prefix.with_name(f"{prefix.name}.lock")
    try:
        with exclusive(lock_file, f"a download of PostgreSQL {version}") as lock:
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                download(version, prefix, lock)
                complete.touch()
    except OSError as error:
        raise NoDatabase(f"Cannot write {prefix}: {error.strerror}. {_CHOOSE_ANOTHER}") from error
    return prefix


def download(version: int, prefix: Path, lock: int) -> None:
    print(f"Downloading PostgreSQL {version} into {prefix}", file=sys.stderr)
    arguments = (str(version), server_python(version), prefix)
    finished = subprocess.run(
        [sys.executable, "-P", "-m", "linkgate.server.download", *arguments],
        stdout=subprocess.PIPE,
        text=True,
        umask=0o022,
        pass_fds=[lock],  # a download that outlives its caller still keeps others out
    )
    if finished.returncode:
        cause = finished.stdout.strip() or f"the download ended with status {finished.returncode}"
        raise NoDatabase(f"Cannot download PostgreSQL {version}: {cause}")
