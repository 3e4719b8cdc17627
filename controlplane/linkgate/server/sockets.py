"""The private directory for a server's socket, which is all that guards its superuser."""

import re
import secrets
import stat
from contextlib import suppress
from pathlib import Path

from linkgate.server.account import Account

# A socket's path has at most 103 bytes, 15 of them for /.s.PGSQL.65535. Commas and spaces would
# need quoting in unix_socket_directories and in every connection string made from it.
_USABLE = re.compile(r"[A-Za-z0-9_./-]{1,88}")


def prepare(entry: Path, account: Account) -> Path:
    """Make `entry` the socket's directory or, where its path won't do, a link to one in /tmp."""
    if _USABLE.fullmatch(str(entry)) and account.can_enter(entry.parent):
        if not _is_private(entry, account):
            _clear(entry)
            account.make_directory(entry)
        return entry
    if entry.is_symlink():
        # The same place as last time keeps connection strings valid, unless another user took it.
        previous = entry.readlink()
        with suppress(OSError):
            account.make_directory(previous)
        if _is_private(previous, account):
            return previous
    _clear(entry)
    elsewhere = Path("/tmp") / f"linkgate-socket-{secrets.token_hex(8)}"
    account.make_directory(elsewhere)
    entry.symlink_to(elsewhere)
    return elsewhere


def release(entry: Path) -> None:
    """Leave nothing in /tmp once the server has stopped."""
    if entry.is_symlink():
        with suppress(OSError):
            entry.readlink().rmdir()


def _is_private(path: Path, account: Account) -> bool:
    try:
        found = path.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == account.uid and not found.st_mode & 0o077


def _clear(entry: Path) -> None:
    if entry.is_symlink():
        entry.unlink()
    elif entry.exists():
        for leftover in entry.glob(".s.PGSQL.*"):
            leftover.unlink()
        entry.rmdir()
