"""The export format: a header, one record on each line, and a last line that counts them."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

import msgspec

from linkgate.audit.records import Audit, End, Event, Node, Record, Seal, Unsealed
from linkgate.errors import BadInput
from linkgate.plpython.rules.names import quote

FORMAT = "linkgate-export"
VERSION = 1

_GZIP_MAGIC = b"\x1f\x8b"
_MAX_LINE = 1 << 28
_MAX_HEADER = 1 << 16
_SECTIONS: dict[type, int] = {Seal: 0, Node: 1, Unsealed: 2, Event: 3, Audit: 3}
_decode = msgspec.json.Decoder(Record | End).decode
_encode = msgspec.json.Encoder().encode


class _Header(msgspec.Struct):
    format: str
    version: int


def write_records(out: IO[bytes], records: Iterable[Record], about: dict[str, Any]) -> None:
    out.write(_encode({"format": FORMAT, "version": VERSION, **about}) + b"\n")
    count = 0
    for record in records:
        out.write(_encode(record) + b"\n")
        count += 1
    out.write(_encode(End(count)) + b"\n")


def read_records(path: Path) -> Iterator[Record]:
    """Raises BadInput for a file that is not a whole export. It may be gzipped."""
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            if file.peek(2).startswith(_GZIP_MAGIC):
                yield from _read(cast(IO[bytes], stack.enter_context(gzip.open(file))), path)
            else:
                yield from _read(file, path)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def _read(file: IO[bytes], path: Path) -> Iterator[Record]:
    _check_header(file.readline(_MAX_HEADER), path)
    section = count = 0
    lines = enumerate(iter(partial(file.readline, _MAX_LINE), b""), 2)
    for number, line in lines:
        try:
            record = _decode(line)
        except (ValueError, RecursionError) as error:
            if line.isspace():
                continue
            raise _damaged(path, f"line {number} is no record: {quote(str(error))}") from None
        place = _SECTIONS.get(type(record))
        if place is None:
            if record.records != count:
                raise _damaged(path, f"it has {count:,} records, not {record.records:,}")
            if any(not line.isspace() for _, line in lines):
                raise _damaged(path, f"it goes on after its end, at line {number}")
            return
        if place < section:
            raise _damaged(path, f"line {number} is out of order")
        section = place
        count += 1
        yield record
    raise _damaged(path, "it was cut off")


def _check_header(line: bytes, path: Path) -> None:
    if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise _damaged(path, "it was saved as UTF-16, where an export is UTF-8")
    try:
        header = msgspec.json.decode(line.removeprefix(codecs.BOM_UTF8), type=_Header)
    except (ValueError, RecursionError):
        header = None
    if header is None or header.format != FORMAT:
        raise BadInput(f"{path} is not a lineage export. Write one with `linkgate export`.")
    if header.version != VERSION:
        raise BadInput(
            f"{path} is an export of version {header.version}, and this linkgate reads version "
            f"{VERSION}. Upgrade linkgate."
        )


def _damaged(path: Path, cause: str) -> BadInput:
    return BadInput(f"{path} cannot be verified: {cause}. Copy or export it again.")
