"""Dates and times in the spellings that people and spreadsheets use."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any

from linkgate.files.options import DateOrder
from linkgate.files.rows import BadValue

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_NUMERIC_DATE = re.compile(r"(\d{1,4}) ?([-/.]) ?(\d{1,2}) ?\2 ?(\d{4}|\d{1,2})(?!\d)")
_DAY_FIRST = re.compile(r"(\d{1,2})(?:st|nd|rd|th|\.)?[ /-]?([a-z]{3,9})[ /.,-]*(\d{4}|\d\d)(?!\d)")
_MONTH_FIRST = re.compile(r"([a-z]{3,9})[ /.-]+(\d{1,2})(?:st|nd|rd|th)?[ /,-]+(\d{4}|\d\d)(?!\d)")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? ")
_CLOCK = re.compile(
    r"(?:(?:t|,? (?:at )?)(\d{1,2})[:.](\d\d)(?:[:.](\d\d)([.,]\d+)?)? ?(?:([ap])\.?m\.?)?)?"
    r" ?(z|utc|gmt)? ?([+-]\d\d(?::?\d\d)?)?"
)
_NUMBER = re.compile(r"\d{5,19}(?:[.,]\d+)?")
_NOT_A_TIME = "is not a date and time; write it like 2026-04-03T14:30:00Z"


def _folded(text: str) -> str:
    return _WEEKDAY.sub("", " ".join(text.lower().split()))


def _numeric_dates(match: re.Match[str], order: DateOrder | None) -> dict[DateOrder, date]:
    first, separator, second, third = match.groups()
    readings: dict[DateOrder, tuple[str, str, str]] = {
        "dmy": (third, second, first),
        "mdy": (third, first, second),
        "ymd": (first, second, third),
    }
    orders: list[DateOrder]
    if len(first) == 4:
        orders = ["ymd"]
    elif order:
        orders = [order]
    else:
        orders = ["dmy"] if separator == "." else ["dmy", "mdy"]
    dates = {}
    for each in orders:
        year, month, day = readings[each]
        try:
            dates[each] = date(_year(year), int(month), int(day))
        except ValueError:
            continue
    return dates


def _year(digits: str) -> int:
    if len(digits) == 2:
        return int(digits) + (2000 if int(digits) < 69 else 1900)
    if len(digits) != 4:
        raise ValueError
    return int(digits)


def possible_dates(value: Any) -> dict[DateOrder, date]:
    """What a date like 03/04/2026 could mean, by order. Empty if the order does not matter."""
    if not isinstance(value, str) or value[:4].isdigit():
        return {}
    match = _NUMERIC_DATE.match(_folded(value))
    return _numeric_dates(match, None) if match and len(match[1]) < 4 and match[2] != "." else {}


def _from_number(number: Decimal) -> datetime:
    """Only ranges that cannot be mistaken for each other."""
    if 20_000 <= number < 80_000:  # a spreadsheet's days
        return datetime(1899, 12, 30) + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 10**3, 10**6, 10**9):  # Unix time
        if 10**9 <= number / per_second < 10**10:
            return datetime.fromtimestamp(float(number / per_second), UTC)
    raise ValueError


def _split_date(text: str, order: DateOrder | None) -> tuple[date, str]:
    if match := _NUMERIC_DATE.match(text):
        # Two different readings have stopped the first pass already.
        [day] = set(_numeric_dates(match, order).values())
        return day, text[match.end() :]
    if match := _DAY_FIRST.match(text):
        number, name, year = match.groups()
    elif match := _MONTH_FIRST.match(text):
        name, number, year = match.groups()
    else:
        raise ValueError
    [month] = [n for n, full in enumerate(_MONTHS, 1) if full.startswith(name)]
    return date(_year(year), month, int(number)), text[match.end() :]


def _from_text(text: str, order: DateOrder | None) -> datetime:
    if _NUMBER.fullmatch(text) and not (len(text) == 8 and text.isdigit()):  # not 20260403
        return _from_number(Decimal(text.replace(",", ".")))
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    day, rest = _split_date(_folded(text), order)
    if not (clock := _CLOCK.fullmatch(rest)):
        raise ValueError
    hours, minute, second, fraction, half, utc, offset = clock.groups()
    hour = int(hours or 0)
    if half:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + (12 if half == "p" else 0)
    time = f"{hour:02}:{minute or '00'}:{second or '00'}{fraction or ''}"
    return datetime.fromisoformat(f"{day}T{time}{offset or ('Z' if utc else '')}")


class TimeReader:
    """Turns a cell into ISO 8601 with an offset."""

    def __init__(self, order: DateOrder | None, zone: tzinfo) -> None:
        self._order, self._zone = order, zone

    def __call__(self, value: Any) -> str:
        text = value.isoformat() if isinstance(value, date) else str(value).strip()
        if text.lower() in ("infinity", "-infinity"):
            return text.lower()
        try:
            moment = _from_text(text, self._order)
            if moment.tzinfo is None:
                moment = moment.replace(tzinfo=self._zone)
            offset = moment.utcoffset() or timedelta()
            if abs(offset) >= timedelta(hours=16) or offset.microseconds:
                raise ValueError  # beyond what PostgreSQL reads
        except (ValueError, OverflowError):
            hint = f" (dates are being read as {self._order})" if self._order else ""
            raise BadValue(_NOT_A_TIME + hint) from None
        return moment.isoformat()
