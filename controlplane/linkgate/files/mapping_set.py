"""SSSOM's JSON: one object, with the rows under `mappings` and the metadata around them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from linkgate.errors import BadInput
from linkgate.files.json_rows import NOT_AN_OBJECT, Window
from linkgate.files.json_text import JSON_ERRORS, json_fault
from linkgate.files.rows import Record, Unreadable
from linkgate.files.text import open_text

# Members that a set has and a row of claims has not, one of which comes early.
_OF_A_SET = re.compile(r'"(?:mappings"\s*:\s*\[|(?:mapping_set_id|curie_map|@context)"\s*:)')


class MappingSet:
    def __init__(self, data: IO[bytes], encoding: str, name: str) -> None:
        self._data, self._encoding, self._name = data, encoding, name
        self.metadata: dict[str, Any] = {}
        """Whole once the records have been read, as it may follow them."""

    def is_one(self, top: str) -> bool:
        """A row of claims may have a column called `mappings`, too."""
        if not (top.startswith("{") and _OF_A_SET.search(top)):
            return False
        with suppress(BadInput):
            for first in self.records():
                return isinstance(first, tuple) and "predicate_id" in first[1]
        return {"mappings", "mapping_set_id"} <= self.metadata.keys()

    def records(self) -> Iterator[Record]:
        """Damage stops the file, since the part that cannot be read may negate any other."""
        with open_text(self._data, self._encoding) as stream:
            window = Window(stream)
            try:
                yield from self._members(window)
            except JSON_ERRORS as error:
                fault = json_fault(error).partition(" at column")[0]
                raise self._damaged(window, f"this is {fault}") from None

    def _members(self, window: Window) -> Iterator[Record]:
        self._expect(window, "{")
        while window.next_character() != "}":
            name = str(window.decode()[0])
            self._expect(window, ":")
            if window.next_character() != "[" or name != "mappings":
                self.metadata[name] = window.decode()[0]
                continue
            self.metadata[name] = None
            self._expect(window, "[")
            while window.next_character() != "]":
                line = window.line
                value, text = window.decode()
                is_row = isinstance(value, dict)
                yield (line, value) if is_row else Unreadable(line, text, NOT_AN_OBJECT)
            self._expect(window, "]")
        self._expect(window, "}")
        if window.next_character():
            raise self._damaged(window, "more follows the mapping set")

    def _expect(self, window: Window, mark: str) -> None:
        if window.next_character() != mark:
            raise self._damaged(window, f"a {mark!r} is missing")
        window.take(window.at + 1)

    def _damaged(self, window: Window, fault: str) -> BadInput:
        return BadInput(f"{self._name}, line {window.line}: {fault}. Mend it, or write it again.")
