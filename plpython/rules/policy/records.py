"""Where a dataset's records are kept. Only reviewers' tools read this, never the gate."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..names import normalise, split_table_name, table_name
from .values import IDENTIFIER, KEY_COLUMNS, NAME, Kind, Unfit, array

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
# The scheme and the host are spelled out, so that no record can choose where its link leads.
_URL = re.compile(r"https?://[^\s/\\?#{}@]+[/?](?:[^\s{}]|\{[^{}]+\})*")


@dataclass(frozen=True)
class Records:
    name: str
    table: str
    id: tuple[str, ...]
    fields: tuple[str, ...]
    labels: tuple[str, ...] = ()
    url: str | None = None


def _read_relation(value: object) -> str:
    try:
        return table_name(*split_table_name(NAME.read(value)))
    except ValueError:
        raise Unfit('Give the schema too, as in "public.artists".') from None


def _read_id(value: object) -> tuple[str, ...]:
    if isinstance(value, list | tuple):
        return tuple(KEY_COLUMNS.read(value))
    return (IDENTIFIER.read(value),)


def _read_url(value: object) -> str:
    if not (isinstance(value, str) and value.isprintable() and _URL.fullmatch(value)):
        raise Unfit('Write it like "https://example.org/artists/{id}".')
    return value


RELATION = Kind("a table or view, as schema.name", _read_relation)
ID = Kind("a column, or a list of them", _read_id, lambda id: id[0] if len(id) == 1 else list(id))
LABELS = array(
    "a list of different names", NAME, lambda names: len(set(map(normalise, names))) == len(names)
)
URL = Kind("an http or https address, with placeholders only after the host", _read_url)
ONE_FOR_EACH_END = array("two names, one for each end", NAME, lambda names: len(names) == 2)


def mistakes_in_records(records: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Each is the key at fault, what is wrong and what to do."""
    fields, labels = records.get("fields"), records.get("labels")
    if fields and labels and len(fields) != len(labels):
        message = f"has {len(labels)} for {len(fields)} fields"
        yield "labels", message, "Give each field one label, in the same order."
