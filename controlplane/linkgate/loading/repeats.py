"""Which rows of a file are about one link, and the one row that is sent for each matcher.

Sent one after another, they would rewrite the link or its outcome on every load of the file.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any, Generic, TypeVar

from linkgate.files import Claim, ClaimFile, Outcome, sssom
from linkgate.files.reader import base_type
from linkgate.files.rows import Denial
from linkgate.plpython.rules.claims import SPECULATIVE, tier_of

Row = TypeVar("Row", Claim, Outcome)
BESIDE = "linkgate_beside"  # among a claim's fields: all who claim its link in the file


def _instant(value: str) -> str:
    with suppress(ValueError):  # an infinity
        return str(datetime.fromisoformat(value).timestamp())
    return value


def _number(value: str) -> str:
    digits, _, exponent = f"{Decimal(value):e}".partition("e")
    return f"{digits.rstrip('0').rstrip('.') if '.' in digits else digits}e{exponent}"


# The types that take several of the readers' spellings for one value.
_ONE_SPELLING: dict[str, Callable[[str], str]] = {
    "citext": str.lower,
    "uuid": lambda value: re.sub("[{}-]", "", value).lower(),
    "date": lambda value: value[:10],
    "timestamp": _instant,
    **dict.fromkeys(("numeric", "real", "double"), _number),
}


class Repeats(ABC, Generic[Row]):
    together = False  # whether a link's rows must go in one batch

    def __init__(self, key_types: Mapping[str, str], mirror: Mapping[str, str]) -> None:
        """Given a symmetric table's `mirror`, a reversed pair is the same link."""
        self._mirror = mirror
        self._key = [
            (name, _ONE_SPELLING.get(base_type(kind).rpartition(".")[2], str))
            for name, kind in key_types.items()
        ]

    def _spelled(self, key: Mapping[str, Any]) -> bytes:
        parts = [spell(key[name]) for name, spell in self._key]
        if self._mirror:
            parts = min(parts, [spell(key[self._mirror[name]]) for name, spell in self._key])
        return "\0".join(parts).encode()

    def denied(self, row: Denial) -> Iterable[bytes]:
        return map(self._spelled, row.keys)

    @abstractmethod
    def link(self, row: Row) -> bytes:
        """Equal for rows about one link."""

    @abstractmethod
    def voice(self, row: Row) -> str:
        """Of a link's rows, one is sent for each voice."""

    def among(self, row: Row, voices: list[str]) -> Row:
        """The row to send, where its link has several voices."""
        return row

    @abstractmethod
    def choose(self, rows: Iterator[tuple[int, Row | Denial]]) -> tuple[int, Row] | None:
        """The place and the row to send, from one voice's rows in order. They are not all held."""


class RepeatedClaims(Repeats[Claim]):
    """Of a matcher's rows, the highest score, and of equals the last.

    It is flagged if another row is flagged, denies it, is speculative, or later lowers its tier.
    """

    def __init__(
        self,
        file: ClaimFile,
        key_types: Mapping[str, str],
        mirror: Mapping[str, str],
        default_matcher: str | None = None,
    ) -> None:
        super().__init__(key_types, mirror)
        self._file, self._default_matcher = file, default_matcher

    def link(self, row: Claim) -> bytes:
        return self._spelled(row.fields)

    def matcher(self, row: Claim) -> str | None:
        return row.fields.get("matcher", self._default_matcher) or None

    def voice(self, row: Claim) -> str:
        """SSSOM's rows for one mapping are one claim, whichever tools they name."""
        return "" if self._file.dialect == "sssom" else self.matcher(row) or ""

    def among(self, row: Claim, voices: list[str]) -> Claim:
        return replace(row, fields=row.fields | {BESIDE: [each or None for each in voices]})

    def choose(self, rows: Iterator[tuple[int, Claim | Denial]]) -> tuple[int, Claim] | None:
        # SSSOM gives a row to each justification, and a weak one says nothing against the rest.
        grounds = sssom.Grounds() if self._file.dialect == "sssom" else None
        best: tuple[int, Claim] | None = None
        flagged = speculative = fell = False
        for place, row in rows:
            if grounds:
                grounds.add(row)
            if isinstance(row, Denial):
                flagged = True
                continue
            flagged |= row.fields.get("requires_review", False)
            speculative |= _tier(row) == SPECULATIVE
            if best:
                self._file.check_same_records(best[1], row)
            if not best or _score(row) >= _score(best[1]):
                best, fell = (place, row), False
            else:
                fell |= _tier(row) not in (None, _tier(best[1]))
        if not best:
            return None
        place, claim = best
        fields = grounds.added_to(claim.fields) if grounds else claim.fields
        disputed = fell or (speculative and _tier(claim) != SPECULATIVE)
        if flagged or (disputed and not grounds):
            fields = fields | {"requires_review": True}
        return place, replace(claim, fields=fields)


def _score(claim: Claim) -> int:
    return int(claim.fields.get("confidence_score", -1))


def _tier(claim: Claim) -> str | None:
    return tier_of(_score(claim)) if _score(claim) >= 0 else None


class RepeatedOutcomes(Repeats[Outcome]):
    """A later row corrects an earlier one. Between matchers, the server finds the last word."""

    together = True

    def link(self, row: Outcome) -> bytes:
        return self._spelled(row.key)

    def voice(self, row: Outcome) -> str:
        return row.matcher or ""

    def choose(self, rows: Iterator[tuple[int, Outcome | Denial]]) -> tuple[int, Outcome] | None:
        last = None
        for place, row in rows:
            if isinstance(row, Outcome):
                last = place, row
        return last
