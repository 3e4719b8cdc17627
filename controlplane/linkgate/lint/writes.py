"""INSERT, UPDATE, DELETE, MERGE and COPY, wherever in a statement they stand."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import sqlglot
from sqlglot import exp

from linkgate.lint.cursor import Cursor, Name
from linkgate.lint.findings import CannotJudge, Flaw, Rule, unjudged
from linkgate.lint.guarded import Guarded, Relation
from linkgate.lint.tokens import Kind, Token

# UPDATE is also a privilege, an event, a lock and a part of other statements.
_NOT_A_TARGET = "set|on|of|or|to|cascade|restrict|no|nowait|skip|,|("


def judge_writes(tokens: Sequence[Token], guarded: Guarded) -> Iterator[Flaw]:
    """Each write is cut out and parsed alone: sqlglot cannot parse all that may surround one."""
    for start, token in enumerate(tokens):
        if token.syntax not in ("insert", "update", "delete", "merge"):
            continue
        cursor = Cursor(tokens, start)
        if not (cursor.take("insert|merge into") or cursor.take("delete from")) and (
            not cursor.take("update") or cursor.at(_NOT_A_TARGET) or not cursor.has("set")
        ):
            continue
        try:
            name = cursor.table()
            flaws = list(judge_unguarded_target(name, guarded))
            for relation in guarded.find(name):
                flaws += _judge(_parse(Cursor(tokens, start)), relation)
        except CannotJudge as error:
            flaws = [error.flaw]
        yield from (Flaw(fault.rule, fault.message, token.line) for fault in flaws)


def judge_copy(cursor: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    if not cursor.has("from") or cursor.at("("):
        return
    cursor.take("binary")
    name = cursor.table()
    yield from judge_unguarded_target(name, guarded)
    for relation in guarded.find(name):
        if cursor.at("("):
            listed = Cursor(cursor.tokens, cursor.position + 1).items()
            yield from _missing(relation, [each.identifier() for each in listed])


def judge_unguarded_target(name: Name, guarded: Guarded) -> Iterator[Flaw]:
    if guarded.is_gates(name):
        yield Flaw(Rule.GATE_OBJECT, f"Only the gate may write to {name}. Use its functions.")
    elif name.schema in (None, "pg_catalog") and name.own.startswith("pg_"):
        yield unjudged(f"a write to {name} can change any trigger or setting")
    elif name.own in guarded.views:
        yield unjudged(f"{name} is a view over a guarded table")


def _parse(cursor: Cursor) -> exp.Expression:
    end = max(cursor.outermost()) + 1
    for ending in ("returning", "loop", "where current of"):
        end = min(end, cursor.find(ending) or end)
    tokens = list(cursor.tokens[cursor.position : end])
    while (overriding := Cursor(tokens).find("overriding system|user value")) is not None:
        del tokens[overriding : overriding + 3]
    return _tree("".join(map(_spell, tokens)))


@lru_cache(maxsize=64)  # a file of INSERTs repeats a few shapes
def _tree(statement: str) -> exp.Expression:
    try:
        tree = sqlglot.parse_one(statement, read="postgres")
    except (sqlglot.errors.SqlglotError, RecursionError):
        tree = None
    if not isinstance(tree, exp.Insert | exp.Update | exp.Delete | exp.Merge):
        raise CannotJudge("sqlglot cannot parse this write to a guarded table")
    return tree


def _spell(token: Token) -> str:
    """Names as PostgreSQL stores them, and no literal's content, on which no rule depends."""
    spelling = {
        Kind.QUOTED: '"' + token.value.replace('"', '""') + '"',
        Kind.STRING: "'text'",
        Kind.NUMBER: "1",
        Kind.VARIABLE: "$1",
    }
    return ("" if token.glued else " ") + spelling.get(token.kind, token.value)


def _judge(tree: exp.Expression, relation: Relation) -> Iterator[Flaw]:
    if isinstance(tree, exp.Delete):
        yield from _delete(relation)
    elif isinstance(tree, exp.Update):
        yield from _key_changes(tree.expressions, relation, tree.this.alias_or_name)
        emptied = {
            each.this.name
            for each in tree.expressions
            if isinstance(each, exp.EQ) and _is_null(each.expression)
        }
        yield from _missing(relation, relation.required, emptied)
    elif isinstance(tree, exp.Insert):
        listed = tree.this.expressions if isinstance(tree.this, exp.Schema) else None
        yield from _insert(relation, [] if tree.args.get("default") else listed, tree.expression)
        if conflict := tree.args.get("conflict"):
            arbiter = {key.this.name for key in conflict.args.get("conflict_keys") or []}
            # The proposed row equals the stored one in the columns that they conflict on.
            equal = [("excluded", name) for name in arbiter or relation.table.key]
            target = tree.this.this if listed is not None else tree.this
            yield from _key_changes(conflict.expressions, relation, target.alias_or_name, equal)
    else:
        for when in tree.args["whens"].expressions:
            yield from _merge_action(when.args["then"], relation, tree.this.alias_or_name)


def _merge_action(action: exp.Expression, relation: Relation, alias: str) -> Iterator[Flaw]:
    if isinstance(action, exp.Insert):
        listed = action.this.expressions if action.this else None
        yield from _insert(relation, listed, action.expression)
    elif isinstance(action, exp.Update):
        yield from _key_changes(action.expressions, relation, alias)
    elif action.name.upper() == "DELETE":
        yield from _delete(relation)
    elif action.name.upper() != "DO NOTHING":
        yield unjudged("this action of MERGE is unknown")


def _delete(relation: Relation) -> Iterator[Flaw]:
    if relation.table.on_delete == "forbid":
        yield Flaw(
            Rule.DELETE,
            f"The gate refuses DELETE on {relation.name}. Use linkgate.retract(), or set "
            'on_delete = "record" in the policy.',
        )


def _insert(
    relation: Relation, listed: Sequence[exp.Expression] | None, source: exp.Expression | None
) -> Iterator[Flaw]:
    rows = _rows(source)
    if listed is None:
        if relation.columns is None or not rows:
            raise CannotJudge(f"the INSERT into {relation.name} does not list its columns")
        columns = list(relation.columns[: len(rows[0])])
    elif all(isinstance(each, exp.Identifier | exp.Column) for each in listed):
        columns = [each.name for each in listed]
    else:
        raise CannotJudge("a column's name is a variable")
    empty = {
        column
        for row in rows
        for column, value in zip(columns, row, strict=False)
        if _is_null(value) or (_is_default(value) and column not in relation.defaults)
    }
    yield from _missing(relation, columns, empty)


def _rows(source: exp.Expression | None) -> list[list[exp.Expression]]:
    """The values by position, or nothing where positions cannot be told."""
    if isinstance(source, exp.Values):
        return [row.expressions for row in source.expressions]
    if isinstance(source, exp.Tuple):
        return [source.expressions]
    if isinstance(source, exp.Query) and not any(each.find(exp.Star) for each in source.selects):
        return [list(source.selects)]
    return []


def _is_null(value: exp.Expression) -> bool:
    while isinstance(value, exp.Cast | exp.Alias | exp.Paren):
        value = value.this
    return isinstance(value, exp.Null)


def _is_default(value: exp.Expression) -> bool:
    return isinstance(value, exp.Var | exp.Column) and value.name.lower() == "default"


def _missing(
    relation: Relation, given: Sequence[str], empty: set[str] | None = None
) -> Iterator[Flaw]:
    filled = {*given, *relation.defaults} - (empty or set())
    if missing := [column for column in relation.required if column not in filled]:
        yield Flaw(
            Rule.MISSING_COLUMN,
            f"No value for {', '.join(missing)}, so the gate on {relation.name} blocks the row as "
            "invalid_fields.",
        )


def _key_changes(
    assignments: Sequence[exp.Expression],
    relation: Relation,
    alias: str,
    equal: Sequence[tuple[str, str]] = (),
) -> Iterator[Flaw]:
    for assignment in assignments:
        # sqlglot reads `SET a = b OR c` as `(a = b) OR c`.
        first = assignment
        while not isinstance(first, exp.EQ) and isinstance(first.this, exp.Expression):
            first = first.this
        if not isinstance(first, exp.EQ) or first.this.find(exp.Parameter):
            raise CannotJudge("an assignment's column is unclear")
        value = first.expression if first is assignment else None
        source = (value.table, value.name) if isinstance(value, exp.Column) else None
        for column in first.this.find_all(exp.Identifier):
            unchanged = source in [("", column.name), (alias, column.name)] or (
                source in equal and source == ("excluded", column.name)
            )
            if column.name in relation.table.identity and not unchanged:
                yield Flaw(
                    Rule.KEY_CHANGE,
                    f"The gate refuses a change to {column.name}, a key of {relation.name}. "
                    "Retract the link and claim the new one.",
                )
