"""Finds events, as they once were, in the files that `linkgate archive` or `export` wrote."""

from collections.abc import Iterator, Sequence
from heapq import merge
from pathlib import Path
from typing import NamedTuple

from linkgate.audit.export_file import read_records
from linkgate.audit.records import Audit, Event
from linkgate.errors import BadInput
from linkgate.plpython.rules.lineage.remnants import ARCHIVED


class Copy(NamedTuple):
    event: Event
    audit: Audit | None = None


class Archives:
    """Reads each file once, so ask for rising ids. Nothing here vouches for a copy."""

    def __init__(self, paths: Sequence[Path]) -> None:
        files = [file for path in paths for file in _exports_at(path)]
        self._copies = merge(*map(_copies_in, files), key=lambda copy: copy.event.id)
        self._next = next(self._copies, None)

    def copies_of(self, event: Event) -> list[Copy]:
        found = []
        while self._next and self._next.event.id <= event.id:
            if (self._next.event.id, self._next.event.hash) == (event.id, event.hash):
                found.append(self._next)
            self._next = next(self._copies, None)
        return found


def _exports_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted([*path.glob("[!.]*.jsonl"), *path.glob("[!.]*.jsonl.gz")])
    if not files:
        raise BadInput(
            f"{path} holds no archive. Give the folder that `linkgate archive` wrote to."
        )
    return files


def _copies_in(path: Path) -> Iterator[Copy]:
    last = None
    for record in read_records(path):
        if type(record) is Event:
            if last:
                yield last
            last = None if record.kind == ARCHIVED else Copy(record)
        elif type(record) is Audit and last:
            last = Copy(last.event, record)
    if last:
        yield last
