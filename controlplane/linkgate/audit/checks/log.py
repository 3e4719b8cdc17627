"""One pass over the records: each event's hash and audit row, and a share for the other checks."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

from linkgate.audit.archives import Archives
from linkgate.audit.checkpoints import Checkpoint
from linkgate.audit.checks.bodies import (
    AUDITED_KINDS,
    DECISION_KINDS,
    LINK_KINDS,
    STORY_KINDS,
    LinkBody,
    parts_of,
    read_link_body,
)
from linkgate.audit.checks.certificates import CertificateCheck
from linkgate.audit.checks.facts import UNSEALED, Facts
from linkgate.audit.checks.links import LinkPass
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.remnants import RemnantCheck
from linkgate.audit.checks.resume import Extent
from linkgate.audit.checks.rivals import REASONS, RivalCheck
from linkgate.audit.checks.rows import RowCheck
from linkgate.audit.checks.scores import ScoreCheck
from linkgate.audit.checks.scratch import Scratch
from linkgate.audit.checks.seats import SeatCheck
from linkgate.audit.checks.timeline import Timeline
from linkgate.audit.checks.tree import TreeCheck
from linkgate.audit.records import Audit, Event, Node, Record, Seal, Unsealed
from linkgate.plpython.rules.lineage.events import audit_digest, event_hash
from linkgate.plpython.rules.lineage.remnants import ARCHIVE, ARCHIVED, ERASURE
from linkgate.plpython.rules.names import quote

# Given a label and perhaps a total, it yields a function to call with each amount done.
Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]

_PROGRESS_STEP = 5000
_AUDIT_COLUMNS = (
    *("timestamp", "link_table", "record_id", "attempted_score", "block_reason", "db_role"),
    *("policy_version", "report or attempted"),
)


class LogCheck:
    def __init__(
        self,
        scratch: Scratch,
        findings: Findings,
        extent: Extent,
        archives: Archives | None,
        has_tables: bool,
    ) -> None:
        self.findings = findings
        self.tree = TreeCheck(scratch, findings, extent.start)
        self.timeline = timeline = Timeline(findings)
        self._facts = facts = Facts(scratch)
        self.scores = ScoreCheck(scratch, findings)
        self._rivals = RivalCheck(facts, timeline, self.scores, findings)
        self.rows = RowCheck(facts, timeline, findings) if has_tables else None
        checks = (self.scores, self._rivals, SeatCheck(scratch, timeline, findings), self.rows)
        self._links = LinkPass(timeline, findings, extent.first_id, *checks)
        self.certificates = CertificateCheck(facts, timeline, findings, is_whole=not extent.size)
        self.remnants = RemnantCheck(scratch, findings, archives)
        self._reads_all = not extent.size
        self.root = b""
        self._awaiting_audit: tuple[Any, ...] | None = None  # its id and columns
        self.last_id = 0
        self.events = self.decisions = self.audit_rows = 0

    def read(self, records: Iterable[Record], advance: Callable[[int], None]) -> None:
        for record in records:
            if type(record) is Event:
                self._event(record)
                if self.events % _PROGRESS_STEP == 0:
                    advance(_PROGRESS_STEP)
            elif type(record) is Audit:
                self._audit(record)
            elif type(record) is Seal:
                self.tree.add_seal(record)
            elif type(record) is Node:
                self.tree.add_node(record)
            elif type(record) is Unsealed:
                self.tree.add_unsealed(record)
        self._report_missing_audit()
        advance(self.events % _PROGRESS_STEP)

    def finish(self, checkpoints: Iterable[Checkpoint], progress: Progress) -> None:
        with progress("Tree", None):
            self.root = self.tree.finish(checkpoints)
            self.remnants.finish(self._reads_all)
        with progress("Links' histories", len(self._facts)) as advance:
            self._links.run(self._facts, advance)
        with progress("Outcomes and factors", self.scores.to_replay) as advance:
            self.scores.finish(advance)
        with progress("Certificates", None):
            self.certificates.finish(self.tree, self.scores.replay.policy)

    def _event(self, event: Event) -> None:
        if self._awaiting_audit:
            self._report_missing_audit()
        self.events += 1
        if event.id <= self.last_id:
            self.findings.add("hash", "its id is repeated or out of order", event.id)
            return
        self.last_id = event.id
        archive = self.remnants.add_emptied(event) if event.kind == ARCHIVED else None
        if archive is None:
            self._content(event)
        elif copy := self.remnants.restore(event):
            self._content(copy.event, archive)
            if copy.audit:
                self._audit(copy.audit)
        else:
            self.tree.add_leaf(event.id, bytes.fromhex(event.hash))

    def _content(self, event: Event, archived_by: int | None = None) -> None:
        id, kind, table, key = event.id, event.kind, event.link_table, event.link_key
        hash = event_hash(id, event.micros, kind, table, key, event.body)
        # The hash cannot tell an empty field from a null one, nor where a line feed belongs.
        is_plain = table != "" and key != "" and "\n" not in kind
        if not (is_plain and hash.hex() == event.hash):
            if is_plain and self.remnants.add_remnant(event, hash):
                hash = bytes.fromhex(event.hash)
            else:
                self.findings.add("hash", "it fails its hash", id, table, key)
        seal = self.tree.add_leaf(id, hash) or UNSEALED
        if kind not in LINK_KINDS:
            self._other(event, hash, seal)
            if kind not in STORY_KINDS or table is None:
                return
        try:
            body = read_link_body(event.body)
        except (ValueError, RecursionError) as error:
            self.findings.add("hash", f"its body cannot be read: {quote(str(error))}", id)
            return
        if kind in DECISION_KINDS:
            self._decision(event, body)
        elif judged := body.proposal or body.dissent:
            self.scores.add_verdict(event, judged)
        self._facts.add_event(event, body, seal, archived_by)

    def _other(self, event: Event, hash: bytes, seal: int) -> None:
        kind = event.kind
        if kind in (ERASURE, ARCHIVE):
            self.remnants.add_record(event)
            if kind == ARCHIVE:
                self.timeline.last_archive = event.id
            return
        self.scores.add_event(event, hash)
        if kind == "policy":
            self.timeline.add_policy(event, seal)
        elif kind == "guard":
            self.timeline.add_guard(event, seal)
        elif kind in ("draw", "sample"):
            self.certificates.add_event(event, seal)

    def _decision(self, event: Event, body: LinkBody) -> None:
        self.decisions += 1
        if event.kind != "block" or body.score is not None:
            self.scores.add_verdict(event, body)
        if event.kind not in AUDITED_KINDS:
            return
        if body.reason in REASONS:
            self._rivals.add_verdict(event, body)
        score, version = body.attempted_score, body.policy_version
        if body.score is not None:
            score, version = body.claimed_score, parts_of(bytes(body.stamp))[1]
        self._awaiting_audit = (
            *(event.id, event.micros, event.link_table, event.link_key),
            *(score, body.reason, body.role, version, body.audit),
        )

    def _report_missing_audit(self) -> None:
        if self._awaiting_audit:
            self.findings.add("audit", "its audit row is missing", self._awaiting_audit[0])
            self._awaiting_audit = None

    def _audit(self, row: Audit) -> None:
        self.audit_rows += 1
        if not self._awaiting_audit or self._awaiting_audit[0] != row.id:
            self.findings.add("audit", "an audit row has this id, but no such write", row.id)
            return
        wanted, self._awaiting_audit = self._awaiting_audit[1:], None
        found = (
            *(row.micros, row.link_table, row.record_id, row.attempted_score, row.block_reason),
            *(row.db_role, row.policy_version, audit_digest(row.report, row.attempted)),
        )
        if found != wanted:
            wrong = (
                name for name, a, b in zip(_AUDIT_COLUMNS, found, wanted, strict=True) if a != b
            )
            self.findings.add("audit", f"its audit row differs in {', '.join(wrong)}", row.id)
