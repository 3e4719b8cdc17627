"""Checks that content is missing from exactly the events that an erasure or an archive lists."""

import re
from collections.abc import Iterable

import msgspec

from linkgate.audit.archives import Archives, Copy
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.scratch import Scratch, Spool
from linkgate.audit.records import Event, Int8
from linkgate.plpython.rules.lineage.events import event_hash
from linkgate.plpython.rules.lineage.redaction import is_redaction, read_json
from linkgate.plpython.rules.lineage.remnants import (
    ARCHIVABLE_KINDS,
    ERASED,
    ERASURE,
    KEPT_KINDS,
    erased_by,
    is_stand_in,
)

_HASH = re.compile("[0-9a-f]{64}")
_ARCHIVED_BY = re.compile(r'\{"by":([0-9]{1,18})\}')
_ADDED_MEMBERS = ("erased_by", "was", "link", "audit")

_UNRECORDED_REMNANTS = """
    SELECT id FROM remnants AS remnant
    WHERE NOT EXISTS (
        SELECT 1 FROM erasures WHERE id = remnant.id AND "by" = remnant."by" AND "by" > id
           AND hash = remnant.hash AND link_table = remnant.link_table)
       OR (SELECT max("by") FROM erasures WHERE id = remnant.id) > remnant."by"
          AND id NOT IN (SELECT id FROM emptied)"""
_UNRECORDED_EMPTIED = """
    SELECT id FROM emptied
    WHERE NOT coalesce((
        SELECT emptied.id <= last AND emptied.id < "by" AND micros = emptied.micros
        FROM archives WHERE "by" = emptied."by" AND first <= emptied.id
        ORDER BY first DESC LIMIT 1), 0)"""
_NOT_CARRIED_OUT = """
    SELECT "by" FROM erasures
    WHERE id NOT IN (SELECT id FROM remnants) AND id NOT IN (SELECT id FROM emptied)
    UNION
    SELECT "by" FROM archives
    WHERE last - first + 1 <> (
        SELECT count(*) FROM emptied WHERE id BETWEEN first AND last AND "by" = archives."by")"""


class _Erasure(msgspec.Struct):
    remnants: dict[Int8, str]


class _Archive(msgspec.Struct):
    events: list[tuple[Int8, Int8]]
    file: str


class RemnantCheck:
    def __init__(self, scratch: Scratch, findings: Findings, archives: Archives | None) -> None:
        self._findings, self._archives = findings, archives
        self._remnants = Spool(
            scratch, "remnants", 'id INTEGER PRIMARY KEY, "by", link_table, hash'
        )
        self._emptied = Spool(scratch, "emptied", 'id INTEGER PRIMARY KEY, "by", micros')
        self._erasures = Spool(scratch, "erasures", 'id, "by", link_table, hash, UNIQUE (id, "by")')
        self._runs = Spool(scratch, "archives", '"by", first, last, micros, UNIQUE ("by", first)')
        self._files: dict[str, None] = {}
        self._lacking: list[int] = []
        self.erasures = self.erased = self.redacted = self.archived = self.restored = 0

    def add_record(self, event: Event) -> None:
        """An erasure or an archive."""
        try:
            if event.kind == ERASURE:
                self.erasures += 1
                for id, hash in msgspec.json.decode(event.body, type=_Erasure).remnants.items():
                    self._erasures.add(id, event.id, event.link_table, hash)
            else:
                archive = msgspec.json.decode(event.body, type=_Archive)
                self._files[archive.file] = None
                for first, last in archive.events:
                    self._runs.add(event.id, first, last, event.micros)
        except (ValueError, RecursionError):
            self._findings.add("erasure", "its body does not list events", event.id)

    def add_remnant(self, event: Event, hash: bytes) -> bool:
        """Whether an event that fails its hash may be what an erasure left. `finish` decides.

        Only a link's events can be: never a policy, a factor or an erasure itself.
        """
        by, is_erased = erased_by(event.body), is_stand_in(event.link_key)
        if by is None or not (event.link_table and event.link_key and _HASH.fullmatch(event.hash)):
            return False
        if event.kind not in KEPT_KINDS and is_erased != (event.kind == ERASED):
            return False
        self._remnants.add(event.id, by, event.link_table, hash.hex())
        self.erased += is_erased
        self.redacted += not is_erased
        for original in _intact(self._archives.copies_of(event) if self._archives else ()):
            if not _is_left_of(event, original):
                message = "its erasure also changed what was kept: compare it with the archive"
                self._findings.add("erasure", message, event.id)
        return True

    def add_emptied(self, event: Event) -> int | None:
        """The archive that this event says emptied it, if it has the form that one leaves."""
        by = _ARCHIVED_BY.fullmatch(event.body)
        is_bare = event.link_table is None and event.link_key is None
        if not (by and is_bare and _HASH.fullmatch(event.hash)):
            return None
        self._emptied.add(event.id, int(by[1]), event.micros)
        self.archived += 1
        return int(by[1])

    def restore(self, event: Event) -> Copy | None:
        if self._archives is None:
            return None
        copies = self._archives.copies_of(event)
        if not copies:
            self._lacking = self._lacking or [event.id]
            return None
        self.restored += 1
        copy = max(copies, key=lambda each: erased_by(each.event.body) or 0)
        if copy.event.kind not in ARCHIVABLE_KINDS:
            self._findings.add("erasure", "an event of its kind is never archived", event.id)
        return copy

    def finish(self, has_read_all: bool) -> None:
        for spool in (self._remnants, self._emptied, self._erasures, self._runs):
            spool.flush()
        for (id,) in self._remnants.query(_UNRECORDED_REMNANTS):
            self._findings.add("erasure", "it fails its hash, and no erasure left it so", id)
        for (id,) in self._emptied.query(_UNRECORDED_EMPTIED):
            self._findings.add("erasure", "its content is gone, and no archive left it so", id)
        for (id,) in self._erasures.query(_NOT_CARRIED_OUT) if has_read_all else ():
            self._findings.add("erasure", "an event that it lists is not as it left it", id)
        files = ", ".join(self._files)
        for id in self._lacking:
            lost = self.archived - self.restored
            message = f"it is the first of {lost:,} archived events in none of the files given"
            self._findings.add("erasure", f"{message}. The log names {files}", id)
        if self.archived and self._archives is None:
            self._findings.notes.append(
                f"Only the hashes of {self.archived:,} archived events are here. To check their "
                f"content, give --archive the folder that holds {files}."
            )
        if self.redacted:
            self._findings.notes.append(
                f"An erased id was taken out of {self.redacted:,} events of other links. Their "
                "erasure vouches for the rest of them, and checkpoints from before it do not."
            )


def _intact(copies: Iterable[Copy]) -> Iterable[Event]:
    for event, _ in copies:
        if event_hash(*msgspec.structs.astuple(event)[:-1]).hex() == event.hash:
            yield event


def _is_left_of(remnant: Event, original: Event) -> bool:
    try:
        left, was = read_json(remnant.body), read_json(original.body)
    except (ValueError, RecursionError):
        return False
    kind = left.get("was") if remnant.kind == ERASED else remnant.kind
    is_erased = is_stand_in(remnant.link_key)
    names = (left.keys() if is_erased else left.keys() | was.keys()) - {*_ADDED_MEMBERS}
    return (
        (remnant.micros, kind, remnant.link_table)
        == (original.micros, original.kind, original.link_table)
        and (is_erased or remnant.link_key == original.link_key)
        and all(is_redaction(was.get(name), left.get(name)) for name in names)
    )
