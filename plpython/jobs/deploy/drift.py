"""A difference between what the gate keeps on a table and what is there."""

import re
from typing import NamedTuple

_SPELLING = re.compile(
    r"""E(?=')|pg_catalog\.|::(?:character varying|[\w."]+)|["'()\s;\\]""",
)


class Drift(NamedTuple):
    problem: str
    repair: list[str]
    moved: str | None = None  # a partition that has come with no triggers, or left with them
    stray: bool = False
    reowned: bool = False  # a change of owner may bring it about, and the guard then mends it


def plain(sql: str) -> str:
    """Without the quotes, brackets and casts in which servers' versions and settings differ."""
    return _SPELLING.sub("", sql).lower()
