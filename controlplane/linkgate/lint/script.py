"""Walk a script: its statements, the files that it includes and the SQL nested in its strings."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from linkgate.errors import BadInput
from linkgate.files.text import BOM, decode
from linkgate.lint import bodies, definitions
from linkgate.lint.cursor import Cursor
from linkgate.lint.findings import CannotJudge, Finding, Flaw, Rule, unjudged
from linkgate.lint.guarded import Guarded
from linkgate.lint.settings import judge_settings
from linkgate.lint.tokens import Kind, Scanner, Token
from linkgate.lint.writes import judge_copy, judge_writes

_JUDGES: dict[str, Callable[[Cursor, Guarded], Iterator[Flaw]]] = {
    "alter": definitions.judge_alter,
    "copy": judge_copy,
    "create": definitions.judge_create,
    "drop": definitions.judge_drop,
    "grant": definitions.judge_privileges,
    "revoke": definitions.judge_privileges,
    "truncate": definitions.judge_truncate,
}
# These can do harm only by a write, a setting or a body, which are looked for in every statement.
_PLAIN = (
    "(|select|with|values|table|insert|update|delete|merge|explain|prepare|execute|declare|call|do|"
    "set|reset|show|comment|security|analyze|analyse|vacuum|cluster|reindex|lock|refresh|listen|notify"
)
_INCLUDES = {"i": False, "include": False, "ir": True, "include_relative": True}
_ALLOW = re.compile(r"\s*--\s*linkgate:\s*allow\s+([a-z-]+(?:\s*,\s*[a-z-]+)*)")
_MAX_NESTING = 20


class Linter:
    """Reads scripts in the order that they would run."""

    def __init__(self, guarded: Guarded) -> None:
        self._guarded = guarded
        self._open_files: list[Path] = []
        self._depth = 0

    def lint_file(self, path: Path) -> list[Finding]:
        try:
            data = path.read_bytes()
        except OSError as error:
            raise BadInput(f"Cannot read {path}: {error.strerror}.") from error
        self._open_files.append(path.resolve())
        try:
            return self.lint(data, str(path))
        finally:
            self._open_files.pop()

    def lint(self, data: bytes, name: str) -> list[Finding]:
        text = decode(data, name).replace(BOM, "")  # each of several joined files keeps its mark
        lines = text.split("\n")
        findings = []
        for found in self._script(text, Path(name).parent):
            if isinstance(found, Flaw):
                line = min(found.line or 1, len(lines))
                allowed = _is_allowed(found.rule, lines, line)
                findings.append(Finding(name, line, found.rule, found.message, allowed))
            else:
                findings.append(found)
        return list(dict.fromkeys(findings))

    def _script(self, text: str, folder: Path) -> Iterator[Flaw | Finding]:
        scanner = Scanner(text)
        try:
            for tokens in scanner:
                if tokens[0].kind is Kind.META and not re.match(r"copy\b", tokens[0].value):
                    yield from self._backslash_command(tokens[0], folder)
                    continue
                if tokens[0].kind is Kind.META:
                    tokens = next(iter(Scanner(tokens[0].value, tokens[0].line)))
                if Cursor(tokens).at("copy") and Cursor(tokens).has("from stdin"):
                    scanner.expect_data()
                yield from self._statement(tokens)
        except CannotJudge as error:
            yield error.flaw

    def _backslash_command(self, token: Token, folder: Path) -> Iterator[Flaw | Finding]:
        command, *arguments = token.value.split(maxsplit=1) or [""]
        if command in _INCLUDES:
            try:
                path = (folder if _INCLUDES[command] else Path()) / shlex.split(arguments[0])[0]
                if path.resolve() not in self._open_files:
                    yield from self.lint_file(path)
            except (BadInput, IndexError, ValueError):
                yield unjudged(f"the file of \\{token.value.strip()} cannot be read", token.line)
        elif command == "gexec":
            yield unjudged("\\gexec runs SQL that a query puts together", token.line)
        elif command.startswith("!") or command in ("e", "edit", "ef", "ev"):
            yield unjudged("psql hands over to another program", token.line)
        elif command == "set" and ";" in token.value.rstrip("; "):
            yield unjudged("a variable that holds a semicolon can add statements", token.line)

    def _statement(self, tokens: Sequence[Token], in_plpgsql: bool = False) -> Iterator[Flaw]:
        command = bodies.without_control_flow(tokens) if in_plpgsql else tokens
        line = (command or tokens)[0].line
        checks = (
            judge_writes(tokens, self._guarded),
            judge_settings(tokens, self._guarded),
            self._command(command, in_plpgsql),
            self._nested(tokens, command, in_plpgsql),
        )
        for check in checks:
            flaws: list[Flaw] = []
            try:
                flaws.extend(check)
            except CannotJudge as error:
                flaws.append(error.flaw)
            yield from (Flaw(each.rule, each.message, each.line or line) for each in flaws)

    def _command(self, tokens: Sequence[Token], in_plpgsql: bool) -> Iterator[Flaw]:
        cursor = Cursor(tokens)
        if tokens and (judge := _JUDGES.get(tokens[0].syntax or "")):
            yield from judge(Cursor(tokens, 1), self._guarded)
        elif in_plpgsql:
            # Anything else is a declaration or an expression, unless a command hides in it.
            if cursor.has("truncate|alter|drop") and not cursor.at(_PLAIN):
                yield from definitions.judge_unknown(cursor, self._guarded)
        elif not cursor.at(_PLAIN):
            yield from definitions.judge_unknown(cursor, self._guarded)

    def _nested(
        self, tokens: Sequence[Token], command: Sequence[Token], in_plpgsql: bool
    ) -> Iterator[Flaw]:
        if body := bodies.routine_body(Cursor(command)):
            yield from self._body(body)
        for body in bodies.executed(tokens) if in_plpgsql else ():
            yield from self._body(body)
        for body in bodies.run_by_calls(tokens):
            yield from self._body(body)

    def _body(self, body: bodies.Body) -> Iterator[Flaw]:
        if body.language not in ("sql", "plpgsql"):
            if body.language not in ("c", "internal"):
                yield unjudged(f"a body in {body.language} can run any SQL")
            return
        if self._depth >= _MAX_NESTING:
            raise CannotJudge(f"SQL is nested in strings more than {_MAX_NESTING} deep")
        self._depth += 1
        try:
            for tokens in Scanner(body.source.value, body.source.line):
                if tokens[0].kind is Kind.META:
                    raise CannotJudge("a backslash is not SQL", tokens[0].line)
                yield from self._statement(tokens, in_plpgsql=body.language == "plpgsql")
        finally:
            self._depth -= 1


def _is_allowed(rule: Rule, lines: Sequence[str], line: int) -> bool:
    comment = _ALLOW.match(lines[line - 2]) if line > 1 else None
    return comment is not None and rule in re.split(r"[\s,]+", comment[1])
