"""Cut a script into tokens and statements the way psql does."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import sqlglot

from linkgate.lint.findings import CannotJudge
from linkgate.plpython.rules.names import MAX_IDENTIFIER_BYTES


class Kind(Enum):
    WORD = auto()  # a keyword or a bare name, in lower case
    QUOTED = auto()  # a name in double quotes
    STRING = auto()
    NUMBER = auto()
    VARIABLE = auto()  # psql's, a driver's or a template's
    SYMBOL = auto()
    META = auto()  # a backslash command and its arguments


class Token(NamedTuple):
    kind: Kind
    value: str
    line: int
    glued: bool  # nothing stands between it and the token before

    @property
    def syntax(self) -> str | None:
        """The keyword or symbol that this token can be."""
        return self.value if self.kind in (Kind.WORD, Kind.SYMBOL) else None


_LETTER = r"[A-Za-z_\x80-\U0010ffff]"
_NAME = rf"{_LETTER}[A-Za-z0-9_\x80-\U0010ffff]*"
# Two literals with a line break between them are one.
_CONTINUES = r"'(?:[ \t\f]|--[^\n]*+)*+\n(?:\s|--[^\n]*+)*+'"
# sqlglot's tokenizer knows neither psql's commands nor COPY's data, and takes {# #} for a comment.
_LEXEME = re.compile(
    rf"""
      (?P<space>\s+|--[^\n]*)
    | (?P<comment>/\*)
    | [Ee]'(?P<escaped>(?:[^'\\]|\\.|''|{_CONTINUES})*+)'
    | (?P<unicode>[Uu]&["'])
    | '(?P<string>(?:[^']|''|{_CONTINUES})*+)'
    | "(?P<quoted>(?:[^"]|"")*+)"
    | (?P<dollar>\$(?:{_NAME})?\$)
    | (?P<unclosed>[Ee]?'|")
    | (?P<word>{_LETTER}[A-Za-z0-9_$\x80-\U0010ffff]*)
    | (?P<number>\d+(?:\.\d+)?(?:[Ee][-+]?\d+)?)
    | (?P<variable>(?<!\d):(?:{_NAME}|'{_NAME}'|"{_NAME}")|\$\d+|%(?:\({_NAME}\))?s\b
                   |\$?\{{+[^{{}}\n;]*\}}+)
    | \\(?P<sent>[;:])
    | \\(?P<meta>copy\b[^\n]*|(?:'(?:[^'\\\n]|\\.)*+'|"[^"\n]*"|[^\\\n])*+)(?:\\\\)?
    | (?P<symbol>::|.)
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_END_OF_DATA = re.compile(r"^\\\.$", re.MULTILINE)
_SENDS_QUERY = re.compile(
    r"(g|gx|gset|gexec|gdesc|watch|crosstabview|parse|sendpipeline|r|reset)\b"
)


def _unescape(text: str) -> str:
    literals = re.sub(rf"(?s)(\\.|'')|{_CONTINUES}", lambda m: m[1] or "' E'", text)
    return "".join(token.text for token in sqlglot.tokenize(f"E'{literals}'", read="postgres"))


def _stored_name(name: bytes) -> str:
    return name[:MAX_IDENTIFIER_BYTES].decode(errors="ignore")


def _meaning(group: str, text: str) -> tuple[Kind, str]:
    match group:
        case "word":
            return Kind.WORD, _stored_name(text.encode(errors="replace").lower())
        case "quoted":
            return Kind.QUOTED, _stored_name(text.replace('""', '"').encode(errors="replace"))
        case "string":
            return Kind.STRING, re.sub(f"''|{_CONTINUES}", lambda m: "'" * (m[0] == "''"), text)
        case "escaped":
            return Kind.STRING, _unescape(text)
        case "sent":
            return Kind.SYMBOL, text
    return Kind[group.upper()], text


class Scanner:
    """Yields each statement, and each backslash command as a statement of one token."""

    def __init__(self, text: str, line: int = 1) -> None:
        self._text = text
        self._position = 0
        self._line = line
        self._data_blocks = 0

    def __iter__(self) -> Iterator[list[Token]]:
        statement: list[Token] = []
        for token in self._tokens():
            is_meta = token.kind is Kind.META
            if token.syntax == ";" or (is_meta and _SENDS_QUERY.match(token.value)):
                if statement:
                    yield statement
                statement = []
            elif not is_meta:
                statement.append(token)
            if is_meta:
                yield [token]
        if statement:
            yield statement

    def expect_data(self) -> None:
        """The last statement was COPY FROM STDIN: its rows start on the next line."""
        self._data_blocks += 1

    def _advance(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _tokens(self) -> Iterator[Token]:
        glued = False
        while match := _LEXEME.match(self._text, self._position):
            group, line = str(match.lastgroup), self._line
            if group == "space" and self._data_blocks and "\n" in match[0]:
                self._skip_data()
            elif group == "space":
                self._advance(match.end())
            elif group == "comment":
                self._skip_comment()
            elif group == "unclosed":
                raise CannotJudge("a quote is never closed, so the rest is unread", line)
            elif group == "unicode":
                self._advance(match.end() - 1)
                yield Token(Kind.VARIABLE, "U&", line, glued)  # UESCAPE can give it any meaning
            elif group == "dollar":
                end = self._text.find(match[0], match.end())
                if end < 0:
                    raise CannotJudge(f"{match[0]} is never closed, so the rest is unread", line)
                self._advance(end + len(match[0]))
                yield Token(Kind.STRING, self._text[match.end() : end], line, glued)
            else:
                self._advance(match.end())
                yield Token(*_meaning(group, match[group]), line, glued)
            glued = group not in ("space", "comment")

    def _skip_comment(self) -> None:
        depth = 0
        for mark in _COMMENT_MARK.finditer(self._text, self._position):
            depth += 1 if mark[0] == "/*" else -1
            if depth == 0:
                self._advance(mark.end())
                return
        raise CannotJudge("a comment is never closed, so the rest is unread", self._line)

    def _skip_data(self) -> None:
        while self._data_blocks:
            self._data_blocks -= 1
            if end := _END_OF_DATA.search(self._text, self._position):
                self._advance(end.end())
            elif self._text[self._position :].strip():
                raise CannotJudge(r"no \. ends COPY's data, so the rest may be SQL", self._line)
