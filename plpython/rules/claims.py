"""A claim, and rule 1: what makes each of its fields valid."""

import json
import re
from datetime import date
from decimal import Decimal
from functools import lru_cache
from math import inf
from typing import Any, NamedTuple

from .names import describe
from .policy import Gate

VERIFIED, PROBABLE, SPECULATIVE = TIERS = ("VERIFIED", "PROBABLE", "SPECULATIVE")
METHODS = ("exact", "fuzzy", "inferred")
MAX_NAME_LENGTH = 200
_A_NAME = f"text of at most {MAX_NAME_LENGTH} characters"
# The columns of a Claim, in its order. A change to any of them is a new claim.
CLAIMED_FIELDS = (
    "confidence_score", "confidence_tier", "evidence", "match_method", "matcher", "context",
)  # fmt: skip

_ISO_TIMESTAMP = re.compile(
    r"(\d{4})-(\d\d)-(\d\d) (\d\d):(\d\d):(\d\d(?:\.\d+)?)([+-])(\d+)(?::(\d\d))?(?::(\d\d))?"
)
_UNIX_EPOCH = date(1970, 1, 1).toordinal()
# Numbers are wrapped, because True == 1 in Python.
_decode_exactly = json.JSONDecoder(
    parse_int=lambda text: (Decimal(text),), parse_float=lambda text: (Decimal(text),)
).decode


class Claim(NamedTuple):
    """As written, so any field may be missing or wrong. `evidence` is JSON text."""

    score: Any
    tier: Any
    evidence: Any
    method: Any
    matcher: Any
    context: Any


def tier_of(score: int, probable_from: int = 50, verified_from: int = 80) -> str:
    """The defaults are the fixed scale on which writers claim."""
    if score >= verified_from:
        return VERIFIED
    return PROBABLE if score >= probable_from else SPECULATIVE


def wrong(field: str, value: object, wanted: str) -> str:
    found = "is missing" if value is None else f"is {describe(value)}"
    return f"{field}: {found}; it must be {wanted}"


def field_errors(score: Any, tier: Any, method: Any, matcher: Any, context: Any) -> list[str]:
    errors = []
    if type(score) is not int or not 0 <= score <= 100:
        errors.append(wrong("confidence_score", score, "an integer from 0 to 100"))
    if tier not in TIERS:
        errors.append(wrong("confidence_tier", tier, "VERIFIED, PROBABLE or SPECULATIVE"))
    if method not in METHODS:
        errors.append(wrong("match_method", method, "exact, fuzzy or inferred"))
    if matcher is not None and (type(matcher) is not str or len(matcher) > MAX_NAME_LENGTH):
        errors.append(wrong("matcher", matcher, _A_NAME))
    if context is not None and (type(context) is not str or len(context) > MAX_NAME_LENGTH):
        errors.append(wrong("context", context, _A_NAME))
    return errors


def flag_errors(requires_review: object) -> list[str]:
    if type(requires_review) is bool:
        return []
    return [wrong("requires_review", requires_review, "true or false")]


def age_errors(reviewed: float | None, now: float, gate: Gate | None) -> list[str]:
    """`reviewed` and `now` are Unix seconds. With no `gate`, any real time will do."""
    if reviewed is None:
        return [wrong("last_reviewed", None, "the time of the claim, such as now()")]
    if not -inf < reviewed < inf:
        return ["last_reviewed: is infinite or out of range; it must be the time of the claim"]
    if gate and now - reviewed > gate.max_claim_age:
        return [
            f"last_reviewed: is {_span(now - reviewed)} old, and max_claim_age is "
            f"{_span(gate.max_claim_age)}; check the link again and send the time of that"
        ]
    if gate and reviewed - now > gate.max_clock_skew:
        return [
            f"last_reviewed: is {_span(reviewed - now)} ahead, and max_clock_skew is "
            f"{_span(gate.max_clock_skew)}; check the client's clock and time zone"
        ]
    return []


def _span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g}{unit}"
    return f"{seconds:.0f}s"


@lru_cache(maxsize=64)
def unix_seconds(timestamp: str | None) -> float | None:
    """Reads a timestamptz as DateStyle ISO prints it. Infinity, BC and year 10000 give inf."""
    if timestamp is None:
        return None
    match = _ISO_TIMESTAMP.fullmatch(timestamp)
    if match is None:
        return inf
    year, month, day, hour, minute, second, sign, *zone = match.groups("0")
    days = date(int(year), int(month), int(day)).toordinal() - _UNIX_EPOCH
    offset = int(zone[0]) * 3600 + int(zone[1]) * 60 + int(zone[2])
    local = days * 86400 + int(hour) * 3600 + int(minute) * 60 + float(second)
    return local - offset if sign == "+" else local + offset


def same_claim(one: Claim, other: Claim) -> bool:
    """An ORM writes evidence back with its own spacing and its own spelling of numbers."""
    if one[:2] != other[:2] or one[3:] != other[3:]:
        return False
    if one.evidence == other.evidence:
        return True
    try:
        return bool(_decode_exactly(one.evidence) == _decode_exactly(other.evidence))
    except (ArithmeticError, RecursionError, TypeError, ValueError):
        return False
