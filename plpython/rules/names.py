"""How users' names are compared, quoted in messages and written as table names."""

import difflib
import json
import re
import unicodedata
from collections.abc import Iterable

MAX_IDENTIFIER_BYTES = 63
_QUOTED_LENGTH = 60
_LONGEST_COMPOSED = 400  # Unicode normalisation is quadratic in a run of accents

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_BARE_IDENTIFIER = re.compile("[a-z_][a-z0-9_]*")
_IDENTIFIER = r'\s*("(?:[^"]|"")+"|(?:[A-Za-z_]|[^\x00-\x7f])(?:[A-Za-z0-9_$]|[^\x00-\x7f])*)\s*'
_TABLE_NAME = re.compile(rf"{_IDENTIFIER}\.{_IDENTIFIER}", re.ASCII)
_BARE_KEY = re.compile("[A-Za-z0-9_-]+")
# What the names of a guarded table's views end in.
PUBLISHED, ENTITIES = "_published", "_entities"
INTERNAL_ROLES = ("linkgate_owner", "linkgate_proxy", "linkgate_publisher")


def normalise(name: str) -> str:
    """The form in which two names are equal if only case, spacing or invisible marks differ."""
    if name.isascii():
        return "".join(name.lower().split())
    name = "".join(c for c in name if not c.isspace() and unicodedata.category(c) != "Cf")
    if len(name) > _LONGEST_COMPOSED:
        return name.casefold()
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", name).casefold())
    return unicodedata.normalize("NFC", "".join(folded.split()))


def is_storable(text: str) -> bool:
    """PostgreSQL's text and jsonb hold neither NUL nor half of a surrogate pair."""
    return _UNSTORABLE.search(text) is None


def quote(text: str) -> str:
    """Users' text for a message: short, on one line, and safe to store and to print."""
    shown = ""
    for character in text:
        if len(shown) >= _QUOTED_LENGTH:
            return f'"{shown}..."'
        plain = character.isprintable() and character not in '"\\'
        shown += character if plain else json.dumps(character)[1:-1]
    return f'"{shown}"'


def describe(value: object) -> str:
    """Any JSON or TOML value for a message, however large or deep it is."""
    if isinstance(value, str):
        return quote(value)
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int) and abs(value) >= 10**30:
        return "a huge number"
    if isinstance(value, int | float):
        return repr(value)
    kinds: dict[type, str] = {dict: "an object", list: "an array"}
    return kinds.get(type(value), f"a {type(value).__name__}")


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is probably a misspelling of."""
    by_form = {normalise(each): each for each in sorted(known)}
    found = difflib.get_close_matches(normalise(word[:_QUOTED_LENGTH]), by_form, n=1)
    return by_form[found[0]] if found else None


def dotted(path: Iterable[str]) -> str:
    """A path of keys as TOML writes it."""
    return ".".join(
        key if _BARE_KEY.fullmatch(key) and len(key) <= _QUOTED_LENGTH else quote(key)
        for key in path
    )


def table_name(schema: str, relation: str) -> str:
    """The one spelling under which a policy knows a table."""
    return ".".join(
        part if _BARE_IDENTIFIER.fullmatch(part) else '"' + part.replace('"', '""') + '"'
        for part in (schema, relation)
    )


def split_table_name(text: str) -> tuple[str, str]:
    """Schema and relation, read as SQL reads them. Raises ValueError for anything else."""
    match = _TABLE_NAME.fullmatch(text) if is_storable(text) else None
    if match is None:
        raise ValueError(f"{quote(text)} is not a table name of the form schema.table")
    # PostgreSQL folds only the ASCII letters of an unquoted name, as bytes.lower does.
    schema, relation = (
        part[1:-1].replace('""', '"') if part[0] == '"' else part.encode().lower().decode()
        for part in match.groups()
    )
    if max(len(schema.encode()), len(relation.encode())) > MAX_IDENTIFIER_BYTES:
        raise ValueError(f"{quote(text)} has a part longer than {MAX_IDENTIFIER_BYTES} bytes")
    return schema, relation
