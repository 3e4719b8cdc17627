"""Read one statement's tokens from left to right."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from linkgate.lint.findings import CannotJudge
from linkgate.lint.tokens import Kind, Token

_NESTING = {"(": 1, "[": 1, ")": -1, "]": -1}
NAME_KINDS = (Kind.WORD, Kind.QUOTED)


class Name(NamedTuple):
    schema: str | None
    own: str

    def __str__(self) -> str:
        return ".".join(filter(None, self))


class Cursor:
    """Patterns are keywords with spaces between them, and `a|b` for a choice."""

    def __init__(self, tokens: Sequence[Token], position: int = 0) -> None:
        self.tokens = tokens
        self.position = position

    def __bool__(self) -> bool:
        return self.position < len(self.tokens)

    @property
    def rest(self) -> Sequence[Token]:
        return self.tokens[self.position :]

    def at(self, pattern: str, position: int | None = None) -> bool:
        start = self.position if position is None else position
        wanted = pattern.split()
        found = self.tokens[start : start + len(wanted)]
        return len(found) == len(wanted) and all(
            token.syntax in choices.split("|") for token, choices in zip(found, wanted, strict=True)
        )

    def take(self, pattern: str) -> bool:
        if found := self.at(pattern):
            self.position += len(pattern.split())
        return found

    def outermost(self) -> Iterator[int]:
        """Positions from here that are in no further brackets, up to the enclosing one's end."""
        depth = 0
        for position in range(self.position, len(self.tokens)):
            step = _NESTING.get(self.tokens[position].syntax or "", 0)
            if depth + step < 0:
                return
            if 0 in (depth, depth + step):
                yield position
            depth += step

    def find(self, pattern: str) -> int | None:
        return next((each for each in self.outermost() if self.at(pattern, each)), None)

    def has(self, pattern: str) -> bool:
        return self.find(pattern) is not None

    def skip_past(self, pattern: str) -> bool:
        if (position := self.find(pattern)) is None:
            return False
        self.position = position
        return self.take(pattern)

    def items(self) -> list["Cursor"]:
        """The comma-separated items from here to the end of the enclosing brackets."""
        items, start, end = [], self.position, self.position
        for position in self.outermost():
            end = position + 1
            if self.tokens[position].syntax == ",":
                items.append(Cursor(self.tokens[start:position]))
                start = end
        return [*items, Cursor(self.tokens[start:end])]

    def identifier(self) -> str:
        ahead = self.tokens[self.position : self.position + 2]
        if not ahead or ahead[0].kind not in NAME_KINDS or _is_joined(ahead):
            raise CannotJudge("a name is a variable, or is missing")
        self.position += 1
        return ahead[0].value

    def name(self) -> Name:
        parts = [self.identifier()]
        while self.take("."):
            parts.append(self.identifier())
        return Name(parts[-2] if len(parts) > 1 else None, parts[-1])

    def table(self) -> Name:
        self.take("if exists")
        in_brackets = self.take("only") and self.take("(")
        name = self.name()
        self.take(")" if in_brackets else "*")
        return name

    def only_string(self) -> Token | None:
        """The rest, if it is one literal."""
        rest = self.rest
        return rest[0] if len(rest) == 1 and rest[0].kind is Kind.STRING else None


def _is_joined(ahead: Sequence[Token]) -> bool:
    """As in links_:year, or links_${year}."""
    return len(ahead) == 2 and ahead[1].glued and ahead[1].kind is Kind.VARIABLE
