"""The attempts that an undone try of a batch left on record, so that none is audited twice."""

import re
from collections.abc import Iterable

from ..pg.backend import Backend

Link = tuple[str, str]  # its table and key

# These differ from try to try. The digest covers the row's defaults, such as a serial id.
_DIGEST = re.compile(r'"audit":"[^"]*"')
_ITEM = re.compile(r'"review_item":\d+')


def fingerprint(body: str, report: str) -> int:
    return hash((_DIGEST.sub("", body, count=1), _ITEM.sub("", report)))


class Batch:
    """Once a try logs anything new of a link, the link's later attempts are logged again too.
    Otherwise an earlier claim would seem to be its latest."""

    def __init__(self, identity: int) -> None:
        self._identity = identity
        self._transaction: str | None = None
        self._on_record: dict[Link, list[int]] = {}
        self.met: dict[Link, int] = {}  # how many of those this try has come to
        self.is_retry = self.has_ended = False

    @classmethod
    def begin(cls, db: Backend, identity: int, last: "Batch | None") -> "Batch":
        """It takes over from `last`, if that was a try of the same batch and was undone."""
        batch = cls(identity)
        if last and last._identity == identity and last._was_undone(db):
            batch._on_record, batch.is_retry = last._on_record, True
        batch._transaction = db.scalar("SELECT pg_current_xact_id()::text")
        return batch

    def is_repeat(self, link: Link, attempt: int) -> bool:
        place = self.met.get(link, 0)
        if attempt not in self._on_record.get(link, [])[place : place + 1]:
            return False
        self.met[link] = place + 1
        return True

    def note(self, link: Link, attempt: int) -> None:
        place = self.met.get(link, 0)
        self._on_record.setdefault(link, [])[place:] = [attempt]
        self.met[link] = place + 1

    def note_stored(self, links: Iterable[Link]) -> None:
        for link in links:
            del self._on_record.get(link, [])[self.met.get(link, 0) :]

    def _was_undone(self, db: Backend) -> bool:
        aborted = "SELECT pg_xact_status($1::xid8) = 'aborted'"
        return not self.has_ended or bool(db.scalar(aborted, self._transaction))
