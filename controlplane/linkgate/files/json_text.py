"""JSON that keeps every digit: `1e5000` must reach the gate as it was written."""

import json
import math
from datetime import date, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

JSON_ERRORS = (ValueError, ArithmeticError, RecursionError)


@lru_cache(maxsize=4096)
def _exact(literal: str) -> float | Decimal:
    number = float(literal)
    return number if repr(number) == literal else Decimal(literal)


DECODER = json.JSONDecoder(parse_float=_exact)
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False)


def to_json(value: Any) -> str:
    """NaN and the infinities become strings, as they do in PostgreSQL's to_jsonb."""
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError):
        return _spell_out(value)


def _spell_out(value: Any) -> str:
    if isinstance(value, dict):
        pairs = [f"{_ENCODER.encode(str(k))}: {_spell_out(v)}" for k, v in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join([_spell_out(item) for item in value]) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        value = Decimal(value)
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    if isinstance(value, date | time):
        value = value.isoformat()
    return _ENCODER.encode(value if isinstance(value, str | int | float | None) else str(value))


def json_fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    if isinstance(error, RecursionError):
        return "JSON nested too deeply to read"
    return "JSON with a number too large to read"
