"""The one place where a user's bytes become text, whole or in lines of bounded length."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from linkgate.errors import BadInput
from linkgate.files.source import peek

# Well above the gate's own limit on evidence, so that the gate is what refuses large evidence.
MAX_ROW_CHARS = 8 * 2**20
TOO_LONG = f"the row is longer than {MAX_ROW_CHARS:,} characters; only its start is kept"

# Files joined by `cat` have one at the start of a later row too.
BOM = "\ufeff"

_UNDECODED = re.compile("[\udc80-\udcff]")
_DECODED = re.compile("[^\x00-\x7f\udc80-\udcff]")


def _keep_bad(error: UnicodeError) -> tuple[str | bytes, int]:
    """Like surrogateescape, which gives up on broken UTF-16 and on JSON's lone surrogates."""
    if isinstance(error, UnicodeEncodeError):
        return bytes(ord(c) & 0xFF | 0x80 for c in error.object[error.start : error.end]), error.end
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC80 | byte) for byte in error.object[error.start : error.end]), error.end


KEEP_BAD = "linkgate.keep_bad"
codecs.register_error(KEEP_BAD, _keep_bad)


class Overlong(str):
    """The start of a line that was too long to hold."""


def _marked_encoding(head: bytes) -> str | None:
    """The encoding that a byte-order mark names. json has the standard library's table of them."""
    encoding = json.detect_encoding(head)
    return encoding if encoding in ("utf-8-sig", "utf-16", "utf-32") else None


def decode(content: bytes, name: str) -> str:
    """A script, key or checkpoint, with Unix line ends. It is UTF-8 unless a mark says not."""
    with open_text(io.BytesIO(content), _marked_encoding(content) or "utf-8") as stream:
        text = re.sub("\r\n?", "\n", stream.read())
    if bad := re.search("[\0\udc80-\udcff]", text):
        line = text.count("\n", 0, bad.start()) + 1
        raise BadInput(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.")
    return text


def detect_encoding(data: IO[bytes], given: str | None) -> str:
    """A byte-order mark decides, then the user, then the bytes of the whole file."""
    head = peek(data, 4096)
    if marked := _marked_encoding(head):
        return marked
    if given and codecs.lookup(given).name != "utf-16":
        return given
    if given or head.count(0) > len(head) / 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    # cp1252 text is almost never valid UTF-8, so a mix is UTF-8 with some damaged lines.
    decoded = undecoded = 0
    with open_text(data, "utf-8") as stream:
        while chunk := stream.read(2**18):
            if not chunk.isascii():
                decoded += len(_DECODED.findall(chunk))
                undecoded += len(_UNDECODED.findall(chunk))
    return "cp1252" if undecoded > 10 * decoded else "utf-8"


@contextmanager
def open_text(data: IO[bytes], encoding: str) -> Iterator[IO[str]]:
    """From the start. Undecodable bytes become lone surrogates, which spoil only their row."""
    data.seek(0)
    stream = io.TextIOWrapper(data, encoding, KEEP_BAD, newline="")
    try:
        yield stream
    finally:
        if not data.closed:
            stream.detach()


def numbered_lines(data: IO[bytes], encoding: str) -> Iterator[tuple[int, str]]:
    """Lines with their endings."""
    with open_text(data, encoding) as stream:
        number = 0
        while line := stream.readline(MAX_ROW_CHARS):
            number += 1
            if len(line) == MAX_ROW_CHARS and line[-1] not in "\r\n":
                while (rest := stream.readline(2**16)) and rest[-1] not in "\r\n":
                    pass
                line = Overlong(line[:1000])
            elif number == 1:
                line = line.removeprefix(BOM)
            yield number, line
