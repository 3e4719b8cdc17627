"""Files that appear whole or not at all, and small text files as people pass them around."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from linkgate.errors import BadInput


@contextmanager
def atomic_file(path: Path, mode: int = 0o666, replace: bool = True) -> Iterator[BinaryIO]:
    """Yield a file that takes `path`'s place only if the block ends without an error."""
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} is not a regular file. Give the name of a file to write.")
        target = path.resolve()
        partial = target.with_name(f".linkgate-{secrets.token_hex(8)}.partial")
        if replace and target.exists():
            mode &= target.stat().st_mode
        try:
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            (os.replace if replace else os.link)(partial, target)
        finally:
            with suppress(FileNotFoundError):
                partial.unlink()
        _sync_folder(target.parent)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None


def _sync_folder(path: Path) -> None:
    if sys.platform != "win32":  # which cannot open a folder as a file
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read_text(path: Path, what: str, max_bytes: int = 1 << 20) -> str:
    """Undoes what editors and Windows do to text: byte order marks, and the ends of lines."""
    from linkgate.files.text import decode  # loads every file format, which would slow `verify`

    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > max_bytes:
        raise BadInput(f"{path} is too large to be {what}. Check the file's name.")
    text = decode(data, str(path))
    return "".join(line.rstrip(" \t") + "\n" for line in text.strip().split("\n"))
