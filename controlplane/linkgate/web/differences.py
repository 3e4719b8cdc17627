"""Lays records side by side, with the words marked in which they differ from the first."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from linkgate.review.records import Record, side_by_side

# A number keeps its sign and its point. \w would part a letter from its vowel signs.
_WORD = re.compile(r"((?<!\w)-?\d+(?:\.\d+)*(?!\w)|[^\s!-/:-@\[-`{-~\u2010-\u2027]+)")
_LONGEST_VALUE = 1000


class Part(NamedTuple):
    text: str
    differs: bool


class Row(NamedTuple):
    label: str
    cells: list[list[Part]]
    agreement: str  # same, differs, or missing where a value is blank or cut short


def compare(records: Sequence[Record]) -> list[Row]:
    """Case, punctuation and the order of words make no difference."""
    rows = []
    for label, values in side_by_side([record.fields for record in records]).items():
        pieces = [_pieces(value or "") for value in values]
        words = [{word.casefold() for word in each[1::2]} for each in pieces]
        others = set[str]().union(*words[1:])
        cells = [_marked(each, words[0] if n else others) for n, each in enumerate(pieces)]
        if any(part.differs for cell in cells for part in cell):
            agreement = "differs"
        else:
            is_whole = all(len(value or "") <= _LONGEST_VALUE for value in values)
            agreement = "same" if len(words) > 1 and all(words) and is_whole else "missing"
        rows.append(Row(label, cells, agreement))
    return rows


def _pieces(value: str) -> list[str]:
    """What stands between words, at the even places, and the words at the odd ones."""
    text = " ".join(value[:_LONGEST_VALUE].split()) + "..." * (len(value) > _LONGEST_VALUE)
    return _WORD.split(unicodedata.normalize("NFC", text))


def _marked(pieces: list[str], against: set[str]) -> list[Part]:
    odd = [
        bool(against) and n % 2 == 1 and t.casefold() not in against for n, t in enumerate(pieces)
    ]
    for n in range(2, len(pieces) - 1, 2):  # one mark runs over neighbouring words
        odd[n] = odd[n - 1] and odd[n + 1]
    runs = groupby(zip(pieces, odd, strict=True), key=lambda each: each[1])
    parts = (Part("".join(text for text, _ in run), differs) for differs, run in runs)
    return [part for part in parts if part.text]
