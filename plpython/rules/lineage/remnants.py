"""What is left of an event whose content was erased or archived. Its leaf hash always stays."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

ERASURE, ERASED = "erasure", "erased"  # the kind that records it, and the kind that it leaves
ARCHIVE, ARCHIVED = "archive", "archived"
ARCHIVABLE_KINDS = frozenset({"application", "legacy", "block", "stage", "hold", "queue"})
# An erased link's events of these kinds stay whole, under a stand-in key, for the factors' replay.
KEPT_KINDS = frozenset({"outcome", "finding"})
IS_STAND_IN_SQL = """starts_with(link_key::text, '{"erased": ')"""

_ERASED_BY = re.compile(r'\{"erased_by":([0-9]{1,18})(?:,|(?=\}))')
# What a certificate's replay reads. All are numbers or the gate's own words, but for `matcher`
# and a rekey's `to`.
_KEPT_MEMBERS = (
    *("version", "tier", "score", "outcome", "word", "outranked", "matcher"),
    *("action", "item", "proposal_event", "reason", "cause", "to"),
)


def erased_by(body: str) -> int | None:
    """The erasure that a body says it is the remnant of. Only that event can vouch for it."""
    found = _ERASED_BY.match(body)
    return int(found[1]) if found else None


def marked(body: str, erasure: int) -> str:
    earlier = _ERASED_BY.match(body)
    members = body[earlier.end() if earlier else 1 :]
    return f'{{"erased_by":{erasure}{"" if members == "}" else ","}{members}'


def stub(kind: str, body: Mapping[str, Any]) -> dict[str, Any]:
    """The body of an erased link's event."""
    return {"was": kind, **{name: body[name] for name in _KEPT_MEMBERS if name in body}}


def stand_in(erasure: int, number: int) -> str:
    """The key of an erased link, as PostgreSQL prints it. It says nothing of either record."""
    return f'{{"erased": "{erasure}.{number}"}}'


def is_stand_in(key: str | None) -> bool:
    return key is not None and re.fullmatch(r'\{"erased": "[0-9]+\.[0-9]+"\}', key) is not None


def archived_body(archive: int) -> str:
    return json.dumps({"by": archive}, separators=(",", ":"))


def runs_of(ids: Iterable[int]) -> list[list[int]]:
    """The first and last of each run of consecutive ids."""
    runs: list[list[int]] = []
    for id in sorted(ids):
        if runs and runs[-1][1] == id - 1:
            runs[-1][1] = id
        else:
            runs.append([id, id])
    return runs
