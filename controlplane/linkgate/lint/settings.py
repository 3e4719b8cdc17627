"""Settings that silence triggers or change how later statements read."""

from collections.abc import Iterator, Sequence

from linkgate.lint.cursor import NAME_KINDS, Cursor
from linkgate.lint.findings import Flaw, Rule, unjudged
from linkgate.lint.guarded import GATE, Guarded
from linkgate.lint.tokens import Kind, Token

_ON = ("on", "true", "yes", "1", "default")


def judge_settings(tokens: Sequence[Token], guarded: Guarded) -> Iterator[Flaw]:
    """SET, also as a clause of ALTER ROLE, a function and the like, and set_config()."""
    # A function's own search_path ends with the function.
    lasting = not Cursor(tokens).at("create|alter")
    for position, token in enumerate(tokens):
        cursor = Cursor(tokens, position + 1)
        if token.syntax == "set":
            cursor.take("session|local")
            named = cursor.tokens[cursor.position : cursor.position + 1]
            if named and named[0].kind is Kind.VARIABLE and position == 0:
                yield unjudged("a variable names the setting")
            elif named and cursor.at("=|to", cursor.position + 1):
                value = tokens[cursor.position + 2 :]
                yield from _judge(named[0], value, guarded if lasting else None)
            elif position == 0 and cursor.take("schema"):
                _note_search_path(cursor.rest, guarded)
        elif token.kind in NAME_KINDS and token.value == "set_config" and cursor.take("("):
            setting, *others = cursor.items()
            if name := setting.only_string():
                literal = others[0].only_string() if others else None
                yield from _judge(name, [literal] if literal else [], guarded)
            else:
                yield unjudged("set_config() is given a computed name", token.line)


def _judge(name: Token, value: Sequence[Token], guarded: Guarded | None) -> Iterator[Flaw]:
    setting, first = name.value.lower(), value[0].value.lower() if value else None
    if setting == "session_replication_role" and first not in ("origin", "local", "default"):
        yield Flaw(
            Rule.REPLICA_MODE,
            "Replica mode skips ordinary triggers and foreign keys. Load through the gate instead.",
            name.line,
        )
    elif setting == "event_triggers" and first not in _ON:
        yield Flaw(Rule.TRIGGER, "Event triggers protect the gate from DDL.", name.line)
    elif setting == "standard_conforming_strings" and first not in _ON:
        yield unjudged("this changes where later strings end", name.line)
    elif setting == "search_path" and guarded:
        _note_search_path(value, guarded)


def _note_search_path(value: Sequence[Token], guarded: Guarded) -> None:
    schemas = {part.strip(' "').lower() for token in value for part in token.value.split(",")}
    guarded.gate_in_search_path = GATE in schemas
