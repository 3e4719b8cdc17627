"""One pass over the records: each event's hash and audit row, and a share for the other checks."""

from collections.abc import Callable, Iterable

from linkgate.audit.archives import Archives
from linkgate.audit.checkpoints import Checkpoint
from linkgate.audit.checks.bodies import (
    AUDITED_KINDS,
    DECISION_KINDS,
    LINK_KINDS,
    POLICY_VERSION,
    LinkBody,
    read_link_body,
)
from linkgate.audit.checks.certificates import CertificateCheck
from linkgate.audit.checks.links import LinkCheck
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.remnants import RemnantCheck
from linkgate.audit.checks.resume import Extent
from linkgate.audit.checks.scores import ScoreCheck
from linkgate.audit.checks.scratch import Scratch
from linkgate.audit.checks.tree import TreeCheck
from linkgate.audit.records import Audit, Event, Node, Record, Seal, Unsealed
from linkgate.plpython.rules.lineage.events import audit_digest, event_hash
from linkgate.plpython.rules.lineage.remnants import ARCHIVE, ARCHIVED, ERASURE
from linkgate.plpython.rules.names import quote

_PROGRESS_STEP = 5000


class LogCheck:
    def __init__(
        self,
        scratch: Scratch,
        findings: Findings,
        extent: Extent,
        links: LinkCheck | None,
        archives: Archives | None,
    ) -> None:
        self.findings = findings
        self.tree = TreeCheck(scratch, findings, extent.start)
        self.scores = ScoreCheck(scratch, findings, extent.first_id)
        self.certificates = CertificateCheck(scratch, findings, is_whole=not extent.size)
        self.remnants = RemnantCheck(scratch, findings, archives)
        self._reads_all = not extent.size
        self._links = links
        self.root = b""
        self._awaiting_audit: tuple[Event, LinkBody] | None = None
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

    def finish(self, checkpoints: Iterable[Checkpoint]) -> None:
        self.root = self.tree.finish(checkpoints)
        self.remnants.finish(self._reads_all)
        self.scores.finish()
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

    def _leaf(self, event: Event) -> bytes:
        id, kind, table, key = event.id, event.kind, event.link_table, event.link_key
        hash = event_hash(id, event.micros, kind, table, key, event.body)
        # The hash cannot tell an empty field from a null one, nor where a line feed belongs.
        is_plain = table != "" and key != "" and "\n" not in kind
        if is_plain and hash.hex() == event.hash:
            return hash
        if is_plain and self.remnants.add_remnant(event, hash):
            return bytes.fromhex(event.hash)
        self.findings.add("hash", "it fails its hash", id, table, key)
        return hash

    def _content(self, event: Event, archived_by: int | None = None) -> None:
        id, kind, hash = event.id, event.kind, self._leaf(event)
        seal = self.tree.add_leaf(id, hash)
        if archived_by is None:  # no draw rests on an archived event, whose link may be erased now
            self.certificates.add_event(event, seal)
        if kind in (ERASURE, ARCHIVE):
            self.remnants.add_record(event)
            if kind == ARCHIVE and self._links:
                self._links.last_archive = id
            return
        if kind not in LINK_KINDS:
            self.scores.add_event(event, hash)
            if kind == "guard" and self._links:
                self._links.add_guard(event)
            return
        try:
            body = read_link_body(event.body)
        except (ValueError, RecursionError) as error:
            self.findings.add("hash", f"its body cannot be read: {quote(str(error))}", id)
            return
        if kind in DECISION_KINDS:
            self.decisions += 1
            if kind != "block" or body.score is not None:
                self.scores.add_verdict(event, body)
        elif judged := body.proposal or body.dissent:
            self.scores.add_verdict(event, judged)
        if kind in AUDITED_KINDS:
            self._awaiting_audit = event, body
        elif self._links:
            self._links.add_event(event, body, archived_by)

    def _report_missing_audit(self) -> None:
        if self._awaiting_audit:
            self.findings.add("audit", "its audit row is missing", self._awaiting_audit[0].id)
            self._awaiting_audit = None

    def _audit(self, row: Audit) -> None:
        self.audit_rows += 1
        if not self._awaiting_audit or self._awaiting_audit[0].id != row.id:
            self.findings.add("audit", "an audit row has this id, but no such write", row.id)
            return
        (event, body), self._awaiting_audit = self._awaiting_audit, None
        score, version = body.attempted_score, body.policy_version
        if body.score is not None:
            score, version = body.claimed_score, body.stamped(POLICY_VERSION)
        columns = (
            ("timestamp", row.micros, event.micros),
            ("link_table", row.link_table, event.link_table),
            ("record_id", row.record_id, event.link_key),
            ("attempted_score", row.attempted_score, score),
            ("block_reason", row.block_reason, body.reason),
            ("db_role", row.db_role, body.role),
            ("policy_version", row.policy_version, version),
            ("report or attempted", audit_digest(row.report, row.attempted), body.audit),
        )
        if wrong := [name for name, found, wanted in columns if found != wanted]:
            self.findings.add("audit", f"its audit row differs in {', '.join(wrong)}", row.id)
