"""The JSON Schema of a claim, built from the gate's own limits."""

import sys
from typing import Any

from linkgate.plpython.rules.claims import MAX_NAME_LENGTH
from linkgate.plpython.rules.evidence.reader import MAX_BYTES, MAX_DEPTH, MOMENT_PATTERN, SOURCES
from linkgate.plpython.rules.policy.keys import MAX_SIGNALS

_NAME = {"type": "string", "pattern": r"\S"}


def _optional(kind: str, description: str, **constraints: Any) -> dict[str, Any]:
    return {"description": description, "type": [kind, "null"], **constraints}


def _signal() -> dict[str, Any]:
    return {
        "type": "object",
        "required": ["signal_name", "weight"],
        "properties": {
            "signal_name": {"description": "What was compared.", **_NAME},
            "weight": {
                "description": "Relative to the other signals. Negative speaks against the link.",
                "type": "number",
                "minimum": -sys.float_info.max,
                "maximum": sys.float_info.max,
            },
            "source": {
                "description": "How the writer knows it, most reliable first.",
                "enum": [*SOURCES, None],
            },
            "observed_at": _optional(
                "string",
                "When it was seen: RFC 3339 with an offset, or a date. Not in the future.",
                pattern=f"^{MOMENT_PATTERN}$",
            ),
            "origin": _optional("string", "The dataset or site.", pattern=_NAME["pattern"]),
            "derived_from": _optional(
                "array",
                "The names of the signals that it rests on. They may not form a cycle.",
                items=_NAME,
                maxItems=MAX_SIGNALS,
            ),
            "inference_steps": _optional(
                "integer",
                "Steps of reasoning from those signals.",
                minimum=1,
                maximum=sys.float_info.max,
                default=1,
            ),
            "compacted": _optional(
                "boolean", "It was read from a summary, not the original.", default=False
            ),
        },
    }


def claim_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A linkgate claim",
        "description": (
            "Add the table's key columns. A claim of this shape can still be blocked: "
            "linkgate.check gives the verdict under the policy in force."
        ),
        "type": "object",
        "required": [
            "confidence_score",
            "confidence_tier",
            "evidence",
            "match_method",
            "last_reviewed",
            "requires_review",
        ],
        "properties": {
            "confidence_score": {"type": "integer", "minimum": 0, "maximum": 100},
            "confidence_tier": {
                "description": (
                    "SPECULATIVE for a score of 0-49, PROBABLE for 50-79 and VERIFIED for 80-100. "
                    "With too few independent signals, 80 or more may also be PROBABLE."
                ),
                "enum": ["VERIFIED", "PROBABLE", "SPECULATIVE"],
            },
            "evidence": {
                "description": f"At most {MAX_BYTES} bytes and {MAX_DEPTH} levels deep.",
                "type": "array",
                "minItems": 1,
                "maxItems": MAX_SIGNALS,
                "items": _signal(),
            },
            "match_method": {"enum": ["exact", "fuzzy", "inferred"]},
            "last_reviewed": {
                "description": "When the claim was last checked: within max_claim_age.",
                "type": "string",
                "format": "date-time",
            },
            "requires_review": {
                "description": "True queues the link for a reviewer, and blocks nothing.",
                "type": "boolean",
            },
            "matcher": _optional("string", "Who makes the claim.", maxLength=MAX_NAME_LENGTH),
            "context": _optional(
                "string", "The regime in which the matcher is working.", maxLength=MAX_NAME_LENGTH
            ),
        },
    }
