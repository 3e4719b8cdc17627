"""JSON Lines, and JSON arrays read one element at a time."""

import json
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from linkgate.files.json_text import DECODER, JSON_ERRORS, json_fault
from linkgate.files.rows import Record, Unreadable
from linkgate.files.text import BOM, MAX_ROW_CHARS, TOO_LONG, Overlong, numbered_lines, open_text

_CHUNK = 2**16
_BETWEEN = re.compile(r"[\s,\ufeff]*")
_OBJECT_START = re.compile(r'\{\s*"([^"\n]{1,200})"\s*:')
_COMMENT_STARTS = ("#", "//", "```")
NOT_AN_OBJECT = "not a JSON object"


def json_lines(data: IO[bytes], encoding: str) -> Iterator[Record]:
    for number, line in numbered_lines(data, encoding):
        if isinstance(line, Overlong):
            yield Unreadable(number, line, TOO_LONG)
        elif (text := line.removeprefix(BOM).strip()) and not text.startswith(_COMMENT_STARTS):
            yield json_record(number, text)


def json_record(line: int, text: str) -> Record:
    try:
        value = DECODER.decode(text.removesuffix(","))
    except JSON_ERRORS as error:
        return Unreadable(line, text, json_fault(error))
    return (line, value) if isinstance(value, dict) else Unreadable(line, text, NOT_AN_OBJECT)


class Window:
    """The part of a stream that is being parsed."""

    def __init__(self, stream: IO[str]) -> None:
        self.stream = stream
        self.text = ""
        self.at = 0
        self.line = 1

    def extend(self) -> bool:
        held = len(self.text) - self.at
        more = self.stream.read(max(_CHUNK, held)) if held < MAX_ROW_CHARS else ""
        if more:
            self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)

    def take(self, end: int) -> str:
        taken, self.at = self.text[self.at : end], end
        self.line += taken.count("\n")
        return taken

    def next_character(self) -> str:
        """Moves to the next element or bracket. Empty at the end of the file."""
        while True:
            between = _BETWEEN.match(self.text, self.at)
            assert between
            self.take(between.end())
            if self.at < len(self.text) or not self.extend():
                return self.text[self.at : self.at + 1]

    def decode(self) -> tuple[Any, str]:
        while True:
            try:
                value, end = DECODER.raw_decode(self.text, self.at)
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(self.text) - 16 or error.msg.startswith("Unterminated")
                if not (cut_short and self.extend()):
                    raise
            else:
                return value, self.take(end)

    def take_until_row(self, starts_row: Callable[[str], bool]) -> str:
        """Brackets mean nothing in broken JSON, so look for an object that begins like a row."""
        while True:
            for start in _OBJECT_START.finditer(self.text, self.at + 1):
                if starts_row(start[1]):
                    return self.take(start.start())
            if not self.extend():
                return self.take(len(self.text))


def json_array(data: IO[bytes], encoding: str, known: Callable[[str], bool]) -> Iterator[Record]:
    """Also reads indented objects that follow each other with no array around them."""
    first_key = None

    def starts_row(key: str) -> bool:
        return key == first_key or known(key)

    with open_text(data, encoding) as stream:
        window = Window(stream)
        in_array = False
        while character := window.next_character():
            line = window.line
            if character == ("]" if in_array else "["):
                in_array = not in_array
                window.take(window.at + 1)
                continue
            try:
                value, text = window.decode()
            except JSON_ERRORS as error:
                if first_key is None and (start := _OBJECT_START.match(window.text, window.at)):
                    first_key = start[1]
                text = window.take_until_row(starts_row).rstrip(", \t\r\n")
                if len(text) > MAX_ROW_CHARS - _CHUNK:
                    yield Unreadable(line, text[:1000], TOO_LONG)
                else:
                    yield Unreadable(line, text, json_fault(error).partition(" at column")[0])
                in_array = in_array and bool(window.next_character())
                continue
            if isinstance(value, dict):
                first_key = next(iter(value), first_key)
                yield line, value
            else:
                yield Unreadable(line, text, NOT_AN_OBJECT)
        if in_array:
            yield Unreadable(window.line, "", "the JSON array never ends; the file is cut short")
