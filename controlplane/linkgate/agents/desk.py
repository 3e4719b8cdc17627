"""Answers an agent's calls for one table and one matcher, with a writer's rights."""

from dataclasses import dataclass
from typing import Any

from linkgate.agents import wording
from linkgate.database import Connection, scalar
from linkgate.database.tables import GuardedTable
from linkgate.errors import BadInput
from linkgate.files.json_text import to_json
from linkgate.plpython.rules.claims import tier_of
from linkgate.plpython.rules.evidence.reader import SOURCES

Json = dict[str, Any]

_MOST_LISTED = 100  # a model's context is small
# The claim changes nothing, because something stronger already says the same.
_IN_AGREEMENT = ("weaker_claim", "confirmed")


@dataclass(frozen=True)
class Desk:
    connection: Connection
    table: GuardedTable
    matcher: str

    def check_link(self, link: Json) -> Json:
        return self._claim("linkgate.check", link)

    def submit_link(self, link: Json) -> Json:
        return self._claim("linkgate.submit", link)

    def assess_evidence(self, evidence: list[Any], confidence_score: int | None = None) -> Json:
        _require_sources(evidence)
        found = self._assess(evidence, confidence_score)
        if errors := found.get("errors"):
            raise BadInput("\n".join(errors))
        return found | {"wording": wording.of_evidence(found), "now": self._now()}

    def find_links(self, record: Any, dataset: str | None = None) -> Json:
        id = record if isinstance(record, str) else to_json(record)
        found = self._call("linkgate.find_links(%s::regclass, %s, %s)", id, dataset)
        links, records = found["links"], found["records"]
        entity = {"entity_id": found["entity_id"], "records": records[:_MOST_LISTED]}
        return {
            "links": links[:_MOST_LISTED],
            "link_count": len(links),
            "entity": entity | {"record_count": len(records)} if records else None,
        }

    def explain_link(self, key: Json) -> Json:
        call = "linkgate.explain_own(%s::regclass, %s::jsonb, %s)"
        found = self._call(call, to_json(key), self.matcher)
        said = wording.of_state(found["state"])
        if link := found["link"]:
            said = wording.of_published(link)
            link["evidence"]["wording"] = said
        return {"match": link is not None, "wording": said, **found, "key": found["key"] or key}

    def my_calibration(self, context: str | None = None) -> Json:
        return self._call("linkgate.own_calibration(%s::regclass, %s, %s)", self.matcher, context)

    def _claim(self, function: str, link: Json) -> Json:
        evidence = self._given(link, "evidence")
        _require_sources(evidence)
        now = self._now()
        report = self._call(f"{function}(%s::regclass, %s::jsonb)", to_json(self._own(link, now)))
        # A report explains the evidence only where that decided, but an agent can always add to it.
        score = report.get("claimed_score")
        assessed = report.get("evidence") or self._assess(
            evidence, score if _is_score(score) else None
        )
        said = wording.of_report(report, assessed)
        is_match = report["status"] == "PASSED" and "known_false" not in report["flags"]
        if (
            report["reason"] in _IN_AGREEMENT
            and (found := self.explain_link(report["key"]))["match"]
        ):
            is_match, said = True, f"{wording.ALREADY_LINKED} {found['wording']}"
        if "caveat" in report:
            report["caveat"] = said
        return {
            "match": is_match,
            "wording": said,
            "rival": None,
            **report,
            "to_earn": _to_earn(report, assessed),
            "evidence": assessed | {"wording": said},
            "now": now,
        }

    def _own(self, link: Json, now: str) -> Json:
        """The link with this matcher's name and the time, whatever the model gave for those."""
        columns = self.table.fields
        score = self._given(link, "confidence_score")
        defaults = {"requires_review": False}
        tier = {"confidence_tier": tier_of(score)} if _is_score(score) else {}
        stamped = {"matcher": self.matcher, "last_reviewed": now} | {
            field: value
            for field, value in (defaults | tier).items()
            if self._given(link, field) is None
        }
        # A field's name means a column of that name, if the table has one for something else.
        aliases = (field for field in stamped if field not in self.table.columns)
        replaced = {*map(columns.get, stamped), *aliases}
        kept = {name: value for name, value in link.items() if name not in replaced}
        return kept | {columns[field]: value for field, value in stamped.items()}

    def _given(self, link: Json, field: str) -> Any:
        return link.get(self.table.fields[field], link.get(field))

    def _assess(self, evidence: Any, score: int | None) -> Json:
        query = "SELECT linkgate.assess_as(%s, %s::jsonb, NULL, %s::integer)"
        return dict(scalar(self.connection, query, [self.matcher, to_json(evidence), score]))

    def _call(self, call: str, *arguments: str | None) -> Json:
        return dict(scalar(self.connection, f"SELECT {call}", [self.table.name, *arguments]))

    def _now(self) -> str:
        """By the database's clock, which is the one that the gate reads."""
        return str(scalar(self.connection, "SELECT to_json(pg_catalog.now())"))


def _is_score(score: object) -> bool:
    return type(score) in (int, float) and score in range(101)


def _require_sources(evidence: object) -> None:
    """Any other fault of the evidence is the gate's to report, and to audit."""
    signals = evidence if isinstance(evidence, list) else []
    unsourced = [
        f"evidence[{place}]"
        for place, signal in enumerate(signals)
        if isinstance(signal, dict) and signal.get("source") not in SOURCES
    ]
    if unsourced:
        raise BadInput(
            f"Every signal must say how you know it. Give {', '.join(unsourced[:10])} a source, "
            f"one of: {', '.join(SOURCES)}. Nothing was sent to the gate."
        )


def _to_earn(report: Json, assessed: Json) -> list[str]:
    steps: list[str] = assessed["to_earn"]
    if report["reason"] in ("speculative", "outranked"):
        return [
            "Look up more facts about both records, and claim again only with the score that they "
            "support. A higher score for the same evidence counts against this matcher.",
            *steps,
        ]
    return steps
