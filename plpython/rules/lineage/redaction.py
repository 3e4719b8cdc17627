"""Finds a record's id in JSON text and takes it out, leaving every other character as it was."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

MARK = "[erased]"
Place = Mapping[str, str]

_STRING = r'"(?:[^"\\]|\\.)*"'
_MEMBER = rf"\s*{_STRING}\s*:\s*(?:{_STRING}|[-+.\w]+)\s*"
_STRINGS = re.compile(rf"({_STRING})(\s*:)?")
_FLAT_OBJECTS = re.compile(rf"\{{{_MEMBER}(?:,{_MEMBER})*\}}|{_STRING}")
_NUMBER = re.compile(r"[-+]?[0-9]+(?:\.[0-9]+)?")
_SHORTEST_TELLING_ID = 3
# Verdicts, rights and calibration hang on these, so they are never altered.
_GATES_OWN = {
    *("role", "login", "matcher", "context", "method", "tier", "claimed_tier", "level", "stamp"),
    *("reason", "cause", "action", "outcome", "word", "audit", "table"),
}
_WRITERS_OWN = {"evidence", "columns"}

# Numbers stay text: a key may spell one either way, and evidence may hold one of any size.
read_json = partial(json.loads, parse_int=str, parse_float=str)


def is_number(id: str) -> bool:
    return _NUMBER.fullmatch(id) is not None


def _spellings(id: str) -> str:
    """A pattern for Python and PostgreSQL that also finds the id in JSON within JSON."""

    def spellings(character: str) -> str:
        if character.isascii() and character.isalnum():
            return character
        cases = sorted(c for c in {character, character.lower(), character.upper()} if len(c) == 1)
        plain = [re.escape(each) for each in cases]
        escaped = [re.escape(json.dumps(each)[1:-1]).replace("\\\\", r"\\+") for each in cases]
        return f"(?:{'|'.join(dict.fromkeys(plain + escaped))})"

    return "".join(map(spellings, id))


class Record:
    """One record of a table. Each of `places` is a set of key columns and values that names it."""

    def __init__(self, key: Collection[str], places: Sequence[Place]) -> None:
        self.places = places
        self._key = set(key)
        self._ids = {id for place in places for id in place.values()}
        # A bare number in a note may mean anything, and so may one column of a longer id.
        words = {id for place in places if len(place) == 1 for id in place.values()}
        telling = [id for id in words if len(id) >= _SHORTEST_TELLING_ID and not is_number(id)]
        self._word = "|".join(map(_spellings, sorted(telling, key=len, reverse=True)))
        self._mention = rf"(?<![^\W_])(?:{self._word})(?![^\W_])" if telling else "(?!)"

    @property
    def is_sought_in_text(self) -> bool:
        return bool(self._word)

    @property
    def sieve(self) -> str:
        """For PostgreSQL's ~*. JSON text that does not match it holds the record nowhere."""
        values = "|".join(map(_spellings, sorted(self._ids)))
        columns = "|".join(sorted({_spellings(name) for place in self.places for name in place}))
        return "|".join(filter(None, [self._word, rf'(?:{columns})": ?"?(?:{values})[",}}]']))

    def is_in(self, key: Mapping[str, Any]) -> bool:
        return any(place.items() <= key.items() for place in self.places)

    def is_mentioned(self, text: str, spared: Collection[str] = ()) -> bool:
        return self.without(text, spared, lambda key: "null") != text

    def spared_in(self, *values: Any) -> set[str]:
        """The gate's own words in these keys and bodies, and the ids of other records."""
        return {word for value in values for word in self._spared(value, False)}

    def _spared(self, value: Any, is_spared: bool) -> Iterator[str]:
        if isinstance(value, dict):
            is_other_key = value.keys() == self._key and not self.is_in(value)
            for name, member in value.items():
                if is_other_key or name not in _WRITERS_OWN:
                    yield from self._spared(member, is_other_key or name in _GATES_OWN)
        elif isinstance(value, list):
            for member in value:
                yield from self._spared(member, is_spared)
        elif is_spared and isinstance(value, str):
            yield value

    def without(
        self, text: str, spared: Collection[str], stand_in: Callable[[dict[str, Any]], str]
    ) -> str:
        """Replaces the keys of the record's links, and its id wherever that is a whole word.

        The id stays inside any of `spared`, so that "Ann Lee" leaves "Ann Lee Jr" alone.
        """
        longer = [each for each in spared if re.search(self._mention, each, re.IGNORECASE)]
        kept = "|".join(map(re.escape, sorted(longer, key=len, reverse=True))) or "(?!)"
        mentions = re.compile(f"({kept})|(?i:{self._mention})")

        def key(found: re.Match[str]) -> str:
            members = read_json(found[0])
            is_key = isinstance(members, dict) and members.keys() == self._key
            return stand_in(members) if is_key and self.is_in(members) else found[0]

        def string(found: re.Match[str]) -> str:
            value = json.loads(found[1])
            if found[2] and re.fullmatch("[a-z_]+", value):  # a member that the gate may read
                return found[0]
            left = mentions.sub(lambda mention: mention[1] or MARK, value)
            if left == value:
                return found[0]
            return json.dumps(left, ensure_ascii="\\u" in found[1]) + (found[2] or "")

        return _STRINGS.sub(string, _FLAT_OBJECTS.sub(key, text))


def is_redaction(original: Any, left: Any) -> bool:
    """Whether `left` is that JSON value with nothing changed but keys and words taken out."""
    if isinstance(original, dict) and isinstance(left, dict):
        if left.keys() == {"erased"}:
            return True
        return len(original) == len(left) and all(
            any(
                is_redaction(name, other) and is_redaction(value, left[other])
                for other in ([name] if name in left else left)
            )
            for name, value in original.items()
        )
    if isinstance(original, list) and isinstance(left, list):
        return len(original) == len(left) and all(map(is_redaction, original, left))
    if isinstance(original, str) and isinstance(left, str) and MARK in left:
        return bool(re.fullmatch(".+".join(map(re.escape, left.split(MARK))), original, re.DOTALL))
    return bool(original == left)
