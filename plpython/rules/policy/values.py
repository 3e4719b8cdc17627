"""The kinds of value that a policy holds: how each is read, written back and described."""

import base64
import math
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

from ..names import MAX_IDENTIFIER_BYTES, describe, is_storable, nearest, normalise, quote

MAX_NAME_LENGTH = 200
_FACTOR_UNITS = 10_000
_UNIT_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
_DURATION_PART = re.compile(r"([0-9]{1,12}) ?([wdhms]) ?")
_LONGEST_DURATION = 36_500 * _UNIT_SECONDS["d"]


class Unfit(Exception):
    """A value is not of its kind. The argument, if any, is better advice than the kind's own."""


@dataclass(frozen=True)
class Kind:
    expected: str
    read: Callable[[object], Any]
    write: Callable[[Any], object] = lambda value: value


def _require(condition: object) -> None:
    if not condition:
        raise Unfit


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise Unfit("Put it in double quotes." if isinstance(value, int | float) else "")
    if not is_storable(value):
        raise Unfit("Remove the NUL or lone surrogate, which PostgreSQL cannot store.")
    return value


def _exact(value: object) -> Fraction:
    if isinstance(value, str):
        raise Unfit("Write a number with no quotes, and with a point for decimals.")
    if isinstance(value, float) and math.isfinite(value):
        return Fraction(repr(value))
    if isinstance(value, int) and not isinstance(value, bool):
        return Fraction(value)
    raise Unfit


def _plain_number(value: Fraction) -> int | float:
    return int(value) if value.denominator == 1 else float(value)


def whole(lowest: int, highest: int) -> Kind:
    def read(value: object) -> int:
        exact = _exact(value)
        _require(exact.denominator == 1 and lowest <= exact <= highest)
        return int(exact)

    return Kind(f"a whole number from {lowest} to {highest}", read)


def number(bounds: str, within: Callable[[Fraction], bool]) -> Kind:
    def read(value: object) -> Fraction:
        exact = _exact(value)
        _require(within(exact))
        return exact

    return Kind(f"a number {bounds}", read, _plain_number)


def ten_thousandths(lowest: int) -> Kind:
    def read(value: object) -> int:
        units = _exact(value) * _FACTOR_UNITS
        _require(units.denominator == 1 and lowest <= units <= _FACTOR_UNITS)
        return int(units)

    return Kind(
        f"a number from {lowest / _FACTOR_UNITS:g} to 1 with at most four decimals",
        read,
        lambda units: _plain_number(Fraction(units, _FACTOR_UNITS)),
    )


def choice(*options: str) -> Kind:
    def read(value: object) -> str:
        if isinstance(value, str) and value in options:
            return value
        close = nearest(value, options) if isinstance(value, str) else None
        raise Unfit(f"Did you mean {quote(close)}?" if close else "")

    return Kind("one of " + ", ".join(map(quote, options)), read)


def duration_text(seconds: int) -> str:
    """The largest unit that loses nothing, though one day reads better as 24h."""
    for unit in "dhm":
        count, rest = divmod(seconds, _UNIT_SECONDS[unit])
        if count > (unit == "d") and not rest:
            return f"{count}{unit}"
    return f"{seconds}s"


def duration(shortest: int) -> Kind:
    def read(value: object) -> int:
        if not isinstance(value, str) or not value or _DURATION_PART.sub("", value):
            raise Unfit('Write a whole number and a unit (s, m, h, d or w) in quotes, like "90m".')
        seconds = sum(int(n) * _UNIT_SECONDS[unit] for n, unit in _DURATION_PART.findall(value))
        _require(shortest <= seconds <= _LONGEST_DURATION)
        return seconds

    bounds = f'from "{shortest}s" to "{duration_text(_LONGEST_DURATION)}"'
    return Kind(f"a duration {bounds}", read, duration_text)


def array(
    expected: str,
    item: Kind,
    holds: Callable[[tuple[Any, ...]], object] = lambda items: True,
    *,
    is_set: bool = False,
) -> Kind:
    def read_item(position: int, value: object) -> Any:
        try:
            return item.read(value)
        except Unfit as unfit:
            fault = f"Item {position}, {describe(value)}, must be {item.expected}. {unfit}"
            raise Unfit(fault.strip()) from None

    def read(value: object) -> tuple[Any, ...]:
        if not isinstance(value, list | tuple):
            raise Unfit("Put the values in square brackets.")
        items = tuple(read_item(position, each) for position, each in enumerate(value, 1))
        _require(holds(items))
        return tuple(sorted(set(items))) if is_set else items

    return Kind(expected, read, lambda items: [item.write(each) for each in items])


def _read_flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise Unfit("Write true or false, with no quotes.")
    return value


def _read_name(value: object) -> str:
    name = _text(value)
    _require(len(name) <= MAX_NAME_LENGTH and normalise(name))
    return name


def _read_identifier(value: object) -> str:
    name = _text(value)
    _require(0 < len(name.encode()) <= MAX_IDENTIFIER_BYTES)
    return sys.intern(name)  # as PL/Python's keys for a row are, so that lookups compare no text


def _read_public_key(value: object) -> bytes:
    try:
        key = base64.b64decode(_text(value), validate=True)
    except ValueError:
        raise Unfit from None
    _require(len(key) == 32)
    return key


def _read_mapping(value: object) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise Unfit
    return value


FLAG = Kind("true or false", _read_flag)
NAME = Kind(f"a name that is not blank, of at most {MAX_NAME_LENGTH} characters", _read_name)
IDENTIFIER = Kind(f"a PostgreSQL name of 1 to {MAX_IDENTIFIER_BYTES} bytes", _read_identifier)
MAPPING = Kind("a table of keys and values", _read_mapping, dict)
PUBLIC_KEY = Kind(
    "the 32 bytes of an Ed25519 public key in base64",
    _read_public_key,
    lambda key: base64.b64encode(key).decode(),
)
NAMES = array("a list of names", NAME, is_set=True)
ROLES = array("a list of database roles", IDENTIFIER, is_set=True)
KEY_COLUMNS = array(
    "a list of one or more different column names",
    IDENTIFIER,
    lambda columns: columns and len(set(columns)) == len(columns),
)
ENDS = array("two lists of key columns", KEY_COLUMNS, lambda ends: len(ends) == 2)
_COLUMN_PAIR = array("two column names", IDENTIFIER, lambda columns: len(columns) == 2)


def _read_dataset(value: object) -> str | tuple[str, str]:
    if isinstance(value, list | tuple):
        first, second = _COLUMN_PAIR.read(value)
        return first, second
    _require(value == "prefix")
    return "prefix"


DATASET = Kind(
    '"prefix", or a list of two columns, one for each end',
    _read_dataset,
    lambda dataset: dataset if dataset == "prefix" else list(dataset),
)
BANDS = array(
    "a list of scores that starts at 0 and ascends",
    whole(0, 100),
    lambda edges: edges[:1] == (0,) and all(low < high for low, high in pairwise(edges)),
)
PRIOR = array(
    "a list of two numbers over 0",
    number("over 0 and at most 1000000", lambda weight: 0 < weight <= 1_000_000),
    lambda weights: len(weights) == 2,
)
