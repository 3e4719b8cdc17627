"""A link as Python programs hold it, pandas and NumPy included, in types that JSON has."""

from collections.abc import Mapping
from typing import Any

_PLAIN = frozenset({str, int, float, bool, type(None)})
_MISSING_TYPES = ("NAType", "NaTType")


def plain_link(link: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _cell(_plain(value)) for name, value in link.items()}


def _cell(value: Any) -> Any:
    """A frame's missing value is NaN, and makes floats of the other integers in its column."""
    if type(value) is not float:
        return value
    if value != value:
        return None
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _plain(value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if kind.__name__ in _MISSING_TYPES:
        return None
    if kind.__module__ == "numpy":
        # At nanoseconds, tolist() would give a time as an integer.
        is_time = value.dtype.kind == "M"
        return _plain((value.astype("datetime64[us]") if is_time else value).tolist())
    return value
