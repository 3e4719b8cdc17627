"""Values as JSON that PostgreSQL and every client can read, whatever was written."""

import json
import re
from collections.abc import Mapping
from hashlib import sha256
from math import isfinite
from typing import Any

from ..rules.evidence.reader import MAX_BYTES, fits_jsonb

to_json = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), allow_nan=False, check_circular=False
).encode

_PREFIX = 1000
_MOST_BRACKETS = 300
_HUGE_NUMBER = re.compile(r"\d{300}|\d[eE][+-]?\d{3}")


def json_members(values: Mapping[str, Any]) -> str:
    """An object's members, without its braces."""
    return to_json(values).removeprefix("{").removesuffix("}")


def json_member(name: str, text: str) -> str:
    """For a value that is JSON already. Parsing evidence would alter its numbers."""
    return f"{to_json(name)}:{text}"


def json_object(*members: str) -> str:
    return f"{{{','.join(members)}}}"


def plain(value: Any) -> Any:
    """Other types become the text that PostgreSQL reads back to the same value."""
    kind = type(value)
    if kind is str or kind is int or kind is bool or value is None:
        return value
    if kind is list:
        return [plain(each) for each in value]
    if kind is dict:
        return {name: plain(each) for name, each in value.items()}
    if kind is bytes:
        return "\\x" + value.hex()
    return value if kind is float and isfinite(value) else str(value)


def bounded(value: Any) -> Any:
    """What is too large is kept as its start, its length and its hash."""
    value = plain(value)
    text = to_json(value) if type(value) in (list, dict) else value
    if type(text) is not str or len(text) <= MAX_BYTES:
        return value
    digest = sha256(text.encode()).hexdigest()
    return {"truncated": text[:_PREFIX], "length": len(text), "sha256": digest}


def row_members(values: dict[str, Any]) -> str:
    try:  # most rows hold nothing that needs converting
        text = json_members(values)
        if len(text) <= MAX_BYTES:
            return text
    except (TypeError, ValueError):
        pass
    return json_members({name: bounded(value) for name, value in values.items()})


def was_truncated(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"truncated", "length", "sha256"}


def evidence_json(text: str | None, known_valid: bool) -> str:
    """Evidence as it was written, or as a string where it would break a JSON reader."""
    if text is not None and (known_valid or _is_tame(text)):
        return text.replace("\n", " ").replace("\r", " ")
    return to_json(bounded(text))


def _is_tame(text: str) -> bool:
    if len(text) > MAX_BYTES or text.count("[") + text.count("{") > _MOST_BRACKETS:
        return False
    if "\\u" in text or _HUGE_NUMBER.search(text) or not fits_jsonb(text):
        return False
    try:
        json.loads(text)
    except (RecursionError, ValueError):
        return False
    return True
