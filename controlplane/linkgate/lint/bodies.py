"""SQL inside strings: DO blocks, function bodies, EXECUTE, and calls that run their argument."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from linkgate.lint.cursor import NAME_KINDS, Cursor
from linkgate.lint.findings import CannotJudge
from linkgate.lint.tokens import Kind, Token

_RUNS_ITS_ARGUMENT = frozenset(
    {"dblink", "dblink_exec", "dblink_send_query", "dblink_open", "query_to_xml"}
)
_CRON = "cron . schedule|schedule_in_database ("
_DYNAMIC = "the SQL is put together while it runs"


class Body(NamedTuple):
    source: Token
    language: str


def routine_body(cursor: Cursor) -> Body | None:
    """The quoted body of a DO block, function or procedure."""
    is_block = cursor.take("do")
    if not is_block and not (
        cursor.take("create function|procedure")
        or cursor.take("create or replace function|procedure")
    ):
        return None
    language, source = "plpgsql" if is_block else "sql", None
    for position in cursor.outermost():
        token, before = cursor.tokens[position], cursor.tokens[position - 1].syntax
        if before == "language":
            language = token.value.lower()
        elif token.kind in (Kind.STRING, Kind.VARIABLE) and (is_block or before == "as"):
            source = source or token
    if source and source.kind is Kind.VARIABLE:
        raise CannotJudge("a variable supplies the body")
    return Body(source, language) if source else None


def run_by_calls(tokens: Sequence[Token]) -> Iterator[Body]:
    for position, token in enumerate(tokens):
        if token.kind not in NAME_KINDS:
            continue
        cursor = Cursor(tokens, position)
        if token.value in _RUNS_ITS_ARGUMENT and cursor.at("(", position + 1):
            cursor.position += 2
        elif not (token.value == "cron" and cursor.take(_CRON)):
            continue
        for argument in cursor.items():
            if literal := argument.only_string():
                if not literal.value.isidentifier():  # a job's, database's or connection's name
                    yield Body(literal, "sql")
            elif not argument.at("true|false|null"):
                raise CannotJudge(_DYNAMIC, token.line)


def without_control_flow(tokens: Sequence[Token]) -> Sequence[Token]:
    """What follows PL/pgSQL's labels, BEGIN, IF ... THEN, FOR ... LOOP and the like."""
    cursor = Cursor(tokens)
    while True:
        if cursor.at("< <"):
            moved = cursor.skip_past("> >")
        elif cursor.at("if|elsif|elseif|when|case"):
            moved = _skip_condition(cursor)
        elif cursor.at("while|for|foreach"):
            moved = cursor.skip_past("loop")
        else:
            moved = cursor.take("declare|begin|else|loop|exception")
        if not moved:
            return cursor.rest


def _skip_condition(cursor: Cursor) -> bool:
    """Go past the THEN that is not part of a CASE expression."""
    cursor.position += 1
    depth = 0
    for position in cursor.outermost():
        word = cursor.tokens[position].syntax
        depth += (word == "case") - (word == "end")
        if word == "then" and depth == 0:
            cursor.position = position + 1
            return True
    return False


def executed(tokens: Sequence[Token]) -> Iterator[Body]:
    """The literal that each of PL/pgSQL's EXECUTEs runs."""
    for position, token in enumerate(tokens):
        cursor = Cursor(tokens, position + 1)
        # Also a privilege, and a clause of CREATE TRIGGER.
        if token.syntax != "execute" or cursor.at("on|function|procedure|,"):
            continue
        end = cursor.find("into|using|loop")
        if not (literal := Cursor(tokens[cursor.position : end]).only_string()):
            raise CannotJudge(_DYNAMIC, token.line)
        yield Body(literal, "sql")
