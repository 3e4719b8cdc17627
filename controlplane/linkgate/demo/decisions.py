"""Five statements, each printed as it was run, with the part of its report that matters."""

import json
from textwrap import fill, indent
from typing import Any

from linkgate.database import Connection, scalar
from linkgate.demo.narration import TABLE, Say, require

_NAME = {"signal_name": "name", "weight": 0.6}
_BIRTH_YEAR = {"signal_name": "birth_year", "weight": 0.4}
_SHOWN = ("status", "action", "link", "reason", "held", "flags", "score", "tier")
_WIDTH = 100


def _submit(n: int, score: int, tier: str, *evidence: dict[str, Any]) -> str:
    return f"""SELECT linkgate.submit('{TABLE}', '{{"source_id": "a:{n}", "target_id": "b:{n}",
  "confidence_score": {score}, "confidence_tier": "{tier}", "match_method": "fuzzy",
  "matcher": "careful", "last_reviewed": "now", "requires_review": false, "evidence":
  {json.dumps(evidence)}}}');"""


def show_decisions(connection: Connection, say: Say) -> None:
    def step(heading: str, sql: str, **expected: Any) -> dict[str, Any]:
        say(f"\n{heading}\n{indent(sql, '   ')}")
        report: dict[str, Any] = scalar(connection, sql)
        say(f"   => {json.dumps({name: report[name] for name in _SHOWN if report.get(name)})}")
        advice = report.get("evidence", {}).get("to_earn") or [report.get("next_step")]
        if report.get("reason") or report.get("flags"):
            say(fill(advice[0], _WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6))
        require(expected.items() <= report.items(), json.dumps(expected), json.dumps(report))
        return report

    def require_stored(*expected: tuple[str, int, str]) -> None:
        query = f"SELECT source_id, confidence_score, confidence_tier FROM {TABLE} ORDER BY 1"
        rows = connection.execute(query).fetchall()
        require(rows == list(expected), f"the stored links {expected}", rows)

    step(
        "1. A link with two independent signals passes.",
        _submit(1, 92, "VERIFIED", _NAME, _BIRTH_YEAR),
        status="PASSED",
        tier="VERIFIED",
    )
    step(
        "2. With one signal it is downgraded.",
        _submit(2, 92, "VERIFIED", _NAME),
        status="PASSED",
        flags=["downgraded"],
    )
    step(
        "3. A speculative link is blocked.",
        _submit(3, 35, "SPECULATIVE", _NAME),
        status="BLOCKED",
        reason="speculative",
    )
    held = step(
        "4. A sharp drop in the first link's score is held.",
        _submit(1, 60, "PROBABLE", _NAME, _BIRTH_YEAR),
        status="BLOCKED",
        held=True,
    )
    require_stored(("a:1", 92, "VERIFIED"), ("a:2", 92, "PROBABLE"))
    step(
        "5. A reviewer approves the drop.",
        f"SELECT linkgate.approve({held['review_item']}, 'The first score was too high');",
        link="stored",
    )
    require_stored(("a:1", 60, "PROBABLE"), ("a:2", 92, "PROBABLE"))
