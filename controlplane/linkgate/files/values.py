"""One cell to one value that PostgreSQL can take. Whether the value is good is the gate's job."""

import ast
import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from datetime import date, time
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal, InvalidOperation
from functools import lru_cache
from typing import Any

from linkgate.files.json_text import DECODER, JSON_ERRORS, json_fault, to_json
from linkgate.files.rows import BadValue
from linkgate.files.safe_csv import Verbatim

Convert = Callable[[Any], Any]

_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_TRUE = ("true", "t", "yes", "y", "on", "1", "1.0", "x", "wahr", "vrai", "verdadero", "ja", "oui")
_FALSE = ("false", "f", "no", "n", "off", "0", "0.0", "falsch", "faux", "falso", "nein", "non")
_BOOLEANS = dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False)
# A rounded number, a column too narrow, or a formula's error in any language.
_DAMAGED_ID = re.compile(
    r"\d(?:[.,]\d+)?[eE]\+\d\d|#{3,}"
    r"|#(?:[¡¿]?[^\W\d_a-z]{3,}(?:/0)?[!?]|[^\W\d_a-z]/[^\W\d_a-z]|NV|GETTING_DATA)"
)
_DAMAGE_MARK = "#DAMAGED "
_GROUPED = re.compile(r"[+-]?\d{1,3}(?:([., '\u00a0\u202f])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_ASCII_NUMBER = str.maketrans("\u2212\uff0d\uff0e\uff0c\uff05", "--.,%")
_ACCOUNTING_NEGATIVE = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")
_ESCAPED_NUL = re.compile(r"(?<!\\)(?:\\\\)*\\u0000")
# Every number too long for PostgreSQL's numeric type has a long exponent or a long run of digits.
_HUGE_NUMBER = re.compile(r'"(?:[^"\\]|\\.)*+"|(\d[\d.]*+E[+-]\d{4,}|[\d.]{10000,}+(?:E[+-]\d+)?)')
_NULL_WORDS = frozenset(("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-"))


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip() and not (value and isinstance(value, Verbatim))
    return value is None


def or_null(convert: Convert) -> Convert:
    """For types in which R's `NA`, SQL's `NULL` and the like can only mean a blank."""
    return lambda v: None if isinstance(v, str) and v.strip().lower() in _NULL_WORDS else convert(v)


def _storable(text: str) -> str:
    if "\0" in text:
        raise BadValue("holds a NUL character, which PostgreSQL cannot store")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise BadValue("is not valid text; check the file's --encoding") from None
    return text


def text(value: Any) -> str:
    if type(value) is str and value.isprintable():  # nearly every cell, and surely storable
        return value.strip()
    if isinstance(value, str):
        return _storable(str(value) if isinstance(value, Verbatim) else value.strip())
    if isinstance(value, bool | dict | list):
        return jsonb(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _is_damaged_id(value: Any) -> bool:
    if type(value) is str:
        return value.startswith(_DAMAGE_MARK) or bool(_DAMAGED_ID.fullmatch(value.strip()))
    return isinstance(value, date | dict | list) or (
        isinstance(value, float) and not abs(value) < 1e15
    )


def identifier(value: Any) -> str:
    """An id that a spreadsheet has rounded or made into a date would link the wrong record."""
    if isinstance(value, dict | list):
        raise BadValue("is not a single value")
    if _is_damaged_id(value):
        raise BadValue("is what a spreadsheet made of an id; save the column as text")
    return text(value)


def marked_if_damaged(value: Any) -> Any:
    """Written out as plain text, a damaged id would pass for a sound one when read again."""
    if not _is_damaged_id(value):
        return value
    return f"{_DAMAGE_MARK}{str(value).strip().removeprefix(_DAMAGE_MARK)}"


def one_of(words: Iterable[str]) -> Convert:
    """Respells a known word. Any other goes on as it is."""
    spellings = {spelling: word for word in words for spelling in (word, word.lower())}

    def convert(value: Any) -> str:
        word = text(value)
        if word in spellings:
            return spellings[word]
        return spellings.get(unicodedata.normalize("NFKC", word).lower(), word)

    return convert


def boolean(value: Any) -> bool:
    try:
        return _BOOLEANS[str(value).strip().lower()]
    except KeyError:
        raise BadValue("is neither true nor false") from None


@lru_cache(maxsize=4096)
def _number(spelled: str) -> Decimal:
    digits = spelled.strip().translate(_ASCII_NUMBER)
    if accounting := _ACCOUNTING_NEGATIVE.fullmatch(digits):
        digits = f"-{accounting[1] or accounting[2]}"
    if digits.endswith("%"):
        return _number(digits.rstrip("%")).scaleb(-2, _EXACT)
    grouped = _GROUPED.fullmatch(digits)
    # A lone point or comma is the decimal mark: 0,875 is far likelier here than a thousand.
    if grouped and (grouped[1] not in ".," or digits.count(".") + digits.count(",") > 1):
        digits = digits.replace(grouped[1], "")
    try:
        result = Decimal(digits.replace(",", "."))
    except InvalidOperation:
        raise BadValue("is not a number") from None
    if "_" in digits or result.is_nan():
        raise BadValue("is not a number")
    return result


def number(value: Any) -> Decimal:
    """Exactly the digits that were written, whatever the decimal mark. May be infinite."""
    spelled = str(value)
    if len(spelled) > 400:
        raise BadValue("is too long for a number")
    return _number(spelled)


def numeric(value: Any) -> str:
    """For a column of the table's own, in which 1,234 may well be a thousand."""
    if isinstance(value, str) and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", value.strip()):
        raise BadValue("could have a decimal comma or a thousands comma; write it without one")
    return str(number(value))


def integer(value: Any) -> str:
    exact = Decimal(numeric(value))
    if not exact.is_finite() or exact.adjusted() > 18 or exact != exact.to_integral_value():
        raise BadValue("is not a whole number that the column can hold")
    return str(int(exact))


def is_percentage(value: Any) -> bool:
    return isinstance(value, str) and value.rstrip().endswith("%")


def score(value: Any, scale: int) -> int:
    """Rounded down, except that a score above 100 stays above it for the gate to refuse."""
    if type(value) is int and scale == 100 and 0 <= value <= 100:
        return value
    points = number(value)
    if not points.is_finite() or points.adjusted() > 6:
        raise BadValue("is too large for a score")
    if scale == 1 or is_percentage(value):
        points = points.scaleb(2, _EXACT)
    return math.ceil(points) if points > 100 else math.floor(points)


def _parsed_json(spelled: str) -> Any:
    try:
        return DECODER.decode(spelled)
    except JSON_ERRORS as error:
        if spelled[:1] not in ("[", "{"):
            return spelled
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.literal_eval(spelled)  # how pandas writes a list of dicts to CSV
        except (*JSON_ERRORS, SyntaxError, TypeError, MemoryError):
            raise BadValue(f"is {json_fault(error)}") from None


def jsonb(value: Any) -> str:
    """JSON text that PostgreSQL accepts, from a value or from JSON in a cell."""
    if isinstance(value, str):
        value = _parsed_json(value.strip())
    try:
        spelled = _storable(to_json(value))
    except RecursionError as error:
        raise BadValue(f"is {json_fault(error)}") from None
    if "\\u0000" in spelled and _ESCAPED_NUL.search(spelled):
        raise BadValue("holds \\u0000, which PostgreSQL cannot store")
    if "E+" in spelled or "E-" in spelled or len(spelled) > 10_000:
        for literal in filter(None, _HUGE_NUMBER.findall(spelled)):
            exact = Decimal(literal)
            if exact.adjusted() >= 131_072 or int(exact.as_tuple().exponent) < -16_383:
                raise BadValue("holds a number beyond PostgreSQL's numeric type")
    return spelled
