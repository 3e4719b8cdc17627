"""From the text of an evidence column to signals, or to a list of what is wrong with it."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from ..names import describe, dotted, is_storable, nearest, normalise, quote
from ..policy.keys import MAX_SIGNALS
from ..policy.values import duration_text

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_ERRORS = 20
_SHORT = 2 * MAX_SIGNALS  # such text cannot hold too many signals, or overflow the parser
SOURCES = (
    "direct_observation",
    "session_context",
    "persistent_memory",
    "model_knowledge",
    "inference",
)
# Written in the syntax that Python and JSON Schema share.
MOMENT_PATTERN = (
    "([0-9]{4}-[0-9]{2}-[0-9]{2})"
    "(?:[Tt ]((?:[01][0-9]|2[0-3]):[0-5][0-9]):((?:[0-5][0-9]|60)(?:[.][0-9]+)?)"
    "(?:[Zz]|([+-](?:[01][0-9]|2[0-3]):[0-5][0-9])))?"
)

_MOMENT = re.compile(MOMENT_PATTERN)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b"[]{},"))
_SURROGATE_PAIR = re.compile(r"\\ud[89ab]..\\ud[c-f]..", re.IGNORECASE)
_UNSTORABLE_ESCAPE = re.compile(r"\\u(?:0000|d[89a-f])", re.IGNORECASE)
_UNSTORABLE = "holds a NUL or a lone surrogate, which jsonb cannot store"

# Integers are read as floats: Python refuses to convert the 5001 digits that 1e5000 prints as.
_DECODER = json.JSONDecoder(parse_int=float)
_DIGITS_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


class InvalidEvidence(Exception):
    def __init__(self, *errors: str) -> None:
        self.errors = list(errors[:MAX_ERRORS])
        if len(errors) > MAX_ERRORS:
            self.errors.append(f"evidence: and {len(errors) - MAX_ERRORS} more errors")


class Signal(NamedTuple):
    label: str  # the name as written
    name: str  # normalised, as is the origin
    source: str | None
    origin: str | None
    premises: dict[str, str]  # each as written, by normalised name
    steps: int
    compacted: bool


def read_items(text: str | None) -> list[Any]:
    """The array's members, which have yet to be read as signals. Raises InvalidEvidence.

    A short text may still be nested too deeply. Unless its signals prove flat, call check_limits.
    """
    if text is None:
        raise InvalidEvidence("evidence: is missing; give a JSON array of signals")
    if len(text) > _SHORT:
        check_limits(text)
    try:
        # Unlike decode, this does not search both ends for spaces, which jsonb never prints.
        items, end = _DECODER.raw_decode(text) if text[:1] == "[" else (None, None)
        if end != len(text):
            items = _DECODER.decode(text)
    except ValueError as error:
        problem = f"is not JSON ({error})"
    else:
        if type(items) is list:
            return items
        problem = f"must be an array of signals, not {_shown(items)}"
    check_limits(text)
    raise InvalidEvidence(f"evidence: {problem}")


def exact_weights(text: str) -> list[Decimal]:
    """The weights of valid evidence, digit for digit. One too small for a float is still 0."""
    digits = (item["weight"] for item in _DIGITS_DECODER.decode(text))
    return [Decimal(weight if float(weight) else 0) for weight in digits]


def total_weight(text: str) -> float:
    """Of valid evidence. Sums that are equal in decimals are equal here."""
    return max(-sys.float_info.max, min(float(sum(exact_weights(text))), sys.float_info.max))


def fits_jsonb(text: str) -> bool:
    """A `json` column accepts escapes that the lineage could not hold."""
    if "\\" in text:
        escapes = _SURROGATE_PAIR.sub("", text.replace("\\\\", "_"))
        if _UNSTORABLE_ESCAPE.search(escapes):
            return False
    return text.isascii() or is_storable(text)


def check_limits(text: str) -> None:
    """Looks at brackets and commas alone, so nothing oversized reaches the parser."""
    if len(text) > MAX_BYTES or len(text.encode(errors="replace")) > MAX_BYTES:
        raise InvalidEvidence(f"evidence: is over the limit of 1 MB ({MAX_BYTES} bytes)")
    if text.count("[") + text.count("{") <= MAX_DEPTH and text.count(",") < MAX_SIGNALS:
        return
    outside_strings = "".join(text.replace("\\\\", "").replace('\\"', "").split('"')[::2])
    structure = outside_strings.encode(errors="replace").translate(None, _NOT_STRUCTURE).decode()
    depth, signals = 0, 1
    for mark in structure:
        if mark in "[{":
            depth += 1
            if depth > MAX_DEPTH:
                raise InvalidEvidence(f"evidence: is nested over the limit of {MAX_DEPTH} levels")
        elif mark != ",":
            depth -= 1
            if depth <= 0:
                return
        elif depth == 1 and structure[0] == "[":
            signals += 1
            if signals > MAX_SIGNALS:
                raise InvalidEvidence(f"evidence: is over the limit of {MAX_SIGNALS} signals")


def _unstorable_fields(items: list[Any]) -> list[str]:
    def storable(value: object) -> bool:
        if isinstance(value, dict):
            return all(map(storable, value.items()))
        if isinstance(value, list | tuple):
            return all(map(storable, value))
        return not isinstance(value, str) or is_storable(value)

    return [
        f"evidence[{position}].{dotted([field])}: {_UNSTORABLE}"
        for position, item in enumerate(items)
        if isinstance(item, dict)
        for field, value in item.items()
        if not storable((field, value))
    ]


def _shown(value: object) -> str:
    if isinstance(value, float) and math.isinf(value):
        return "a number beyond 1.8e308"
    return describe(value).removesuffix(".0")


def seconds_since_epoch(value: object) -> float:
    """A bare date is midnight UTC. The pattern decides, as fromisoformat varies by version."""
    if isinstance(value, str) and (match := _MOMENT.fullmatch(value)):
        day, minute, second, offset = match.groups()
        try:
            start = datetime.fromisoformat(f"{day}T{minute or '00:00'}{offset or '+00:00'}")
        except ValueError:
            raise ValueError(f"{quote(value)} is not a day in the calendar") from None
        return start.timestamp() + float(second or 0)
    raise ValueError(
        f'must be like "2026-03-01T09:30:00Z", with an offset, or "2026-03-01", not {_shown(value)}'
    )


def _name(value: object) -> str:
    if isinstance(value, str) and (name := normalise(value)):
        return name
    raise ValueError(f"must be text that is not blank, not {_shown(value)}")


def _weight(value: object) -> float:
    if isinstance(value, float) and math.isfinite(value):
        return value
    raise ValueError(f"must be a finite number, not {_shown(value)}")


def _source(value: object) -> str:
    if isinstance(value, str) and value in SOURCES:
        return value
    close = nearest(value, SOURCES) if isinstance(value, str) else None
    hint = f"; did you mean {close}?" if close else ""
    raise ValueError(f"must be one of {', '.join(SOURCES)}, not {_shown(value)}{hint}")


def _premises(value: object) -> dict[str, str]:
    if not isinstance(value, list | tuple):
        raise ValueError(f"must be an array of signal names, not {_shown(value)}")
    if len(value) > MAX_SIGNALS:
        raise ValueError(f"is over the limit of {MAX_SIGNALS} signals")
    try:
        return {_name(label): label for label in value}
    except ValueError as error:
        raise ValueError(f"each name {error}") from None


def _steps(value: object) -> int:
    if isinstance(value, float) and value.is_integer() and value >= 1:
        return int(value)
    raise ValueError(f"must be a whole number, 1 or more, not {_shown(value)}")


def _flag(value: object) -> bool:
    if isinstance(value, bool):
        return value
    raise ValueError(f"must be true or false, not {_shown(value)}")


_REQUIRED = ("signal_name", "weight")
_FIELDS: dict[str, Callable[[object], Any]] = {
    "signal_name": _name,
    "weight": _weight,
    "source": _source,
    "observed_at": seconds_since_epoch,
    "origin": _name,
    "derived_from": _premises,
    "inference_steps": _steps,
    "compacted": _flag,
}


def read_signal(
    label: Any,
    source: object = None,
    origin: object = None,
    premises: object = None,
    steps: object = None,
    compacted: object = None,
) -> Signal:
    """Raises ValueError at the first field that is wrong. `invalid_evidence` lists them all."""
    return Signal(
        label,
        _name(label),
        None if source is None else _source(source),
        None if origin is None else _name(origin),
        {} if premises is None else _premises(premises),
        1 if steps is None else _steps(steps),
        compacted is not None and _flag(compacted),
    )


def invalid_evidence(text: str, items: list[Any], now: float, max_skew: int) -> InvalidEvidence:
    check_limits(text)
    errors = []
    if not fits_jsonb(text):
        # The second case is a value that a later duplicate of its key has replaced.
        errors += _unstorable_fields(items) or [f"evidence: {_UNSTORABLE}"]
    for position, item in enumerate(items):
        errors += (f"evidence[{position}]{error}" for error in _errors_in(item, now, max_skew))
    return InvalidEvidence(*errors)


def _errors_in(item: object, now: float, max_skew: int) -> Iterator[str]:
    if not isinstance(item, dict):
        yield f": must be an object with signal_name and weight, not {_shown(item)}"
        return
    fields = {}
    for field, read in _FIELDS.items():
        if (value := item.get(field)) is not None:
            try:
                fields[field] = read(value)
            except ValueError as error:
                yield f".{field}: {error}"
        elif field in _REQUIRED:
            yield f".{field}: is missing"
    if now - fields.get("observed_at", now) < -max_skew:
        yield (
            f".observed_at: {quote(item['observed_at'])} is in the future, "
            f"by more than max_clock_skew ({duration_text(max_skew)})"
        )
