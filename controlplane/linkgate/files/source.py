"""A path or a stream, gzipped or not, as plain bytes that can be read twice."""

import gzip
import os
import shutil
import sys
import tempfile
import zlib
from contextlib import ExitStack
from io import BufferedIOBase
from typing import IO

from linkgate.errors import BadInput

Source = str | os.PathLike[str] | IO[bytes]
"""A path, `-` for standard input, or a binary stream."""


def source_name(source: Source) -> str:
    if source == "-":
        return "standard input"
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the input"


def open_source(source: Source, stack: ExitStack) -> IO[bytes]:
    """A seekable file that `stack` closes. Pipes and gzip go through a temporary file."""
    name = source_name(source)
    try:
        if source == "-":
            data = _spool(sys.stdin.buffer, stack)
        elif isinstance(source, str | os.PathLike):
            data = stack.enter_context(open(source, "rb"))  # noqa: SIM115
            if not data.seekable():
                data = _spool(data, stack)
        else:
            data = _spool(source, stack)
        if peek(data, 2) == b"\x1f\x8b":
            with gzip.GzipFile(fileobj=data, mode="rb") as unzipped:
                data = _spool(unzipped, stack)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise BadInput(f"{name} is a damaged gzip file ({error}). Copy it again.") from None
    except OSError as error:
        raise BadInput(f"Cannot read {name}: {error.strerror or error}.") from None
    return data


def peek(data: IO[bytes], size: int) -> bytes:
    """The first bytes. Leaves the file at its start."""
    data.seek(0)
    head = data.read(size)
    data.seek(0)
    return head


def _spool(stream: IO[bytes] | BufferedIOBase, stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy


def missing_extra(name: str, kind: str, extra: str) -> BadInput:
    return BadInput(
        f"{name} is {kind}, which needs the {extra} extra. "
        f"From the linkgate checkout, run: pip install '.[{extra}]'"
    )
