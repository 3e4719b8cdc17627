"""Judges ALTER TABLE action by action, and reports any not known to be harmless."""

from collections.abc import Iterator

from linkgate.lint.cursor import Cursor
from linkgate.lint.findings import Flaw, Rule, unjudged
from linkgate.lint.guarded import TRIGGER_PREFIX, Guarded, Relation

_HARMLESS = (
    "add",
    "alter|validate|rename constraint",
    "cluster on",
    "disable|enable|force row level security",
    "no force row level security",
    "owner to",
    "replica identity",
    "reset (",
    "set (|logged|tablespace|without|access",
)
_HARMLESS_FOR_COLUMN = (
    "set|drop not null",
    "set statistics|storage|compression|(",
    "reset (",
    "restart",
    "add generated",
    "set generated|increment|start|minvalue|maxvalue|no|cache|cycle",
    "drop identity",
)


def judge_alter_table(cursor: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    if cursor.at("all in tablespace"):
        return
    name = cursor.table()
    if guarded.is_gates(name):
        yield gate_object(name)
    actions = list(cursor.items())
    for action in actions:
        if action.take("inherit"):
            yield from judge_parent(action, guarded)
            if guarded.find(name):
                yield Flaw(Rule.TABLE, f"A write through its parent would pass {name}'s gate by.")
        else:
            for relation in guarded.find(name):
                yield from _judge_action(
                    Cursor(action.tokens), relation, guarded, len(actions) == 1
                )


def gate_object(name: object) -> Flaw:
    return Flaw(Rule.GATE_OBJECT, f"{name} is the gate's own. Change it only through linkgate.")


def judge_parent(cursor: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    name = cursor.name()
    if guarded.find(name) or guarded.is_gates(name):
        yield Flaw(Rule.TABLE, f"A child's rows would show in {name} without passing the gate.")


def drops_key(name: object, relation: Relation) -> Flaw:
    return Flaw(Rule.TABLE, f"{name} keeps the key of {relation.name} unique, as the gate needs.")


def _judge_action(
    action: Cursor, relation: Relation, guarded: Guarded, alone: bool
) -> Iterator[Flaw]:
    if any(map(action.at, _HARMLESS)) or action.at("enable always trigger"):
        return
    if action.take("disable|enable trigger") or action.take("enable replica trigger"):
        if action.at("all|user") or action.identifier().startswith(TRIGGER_PREFIX):
            yield Flaw(
                Rule.TRIGGER,
                f"This turns the gate on {relation.name} off, always or in replica mode. Name your "
                "own triggers one by one.",
            )
    elif action.at("rename to") or action.at("set schema"):
        yield Flaw(
            Rule.TABLE, f"The policy knows {relation.name} by this name. Use `linkgate rename`."
        )
    elif action.at("set unlogged"):
        yield Flaw(Rule.TABLE, f"A crash would empty {relation.name}, with no lineage event.")
    elif action.at("detach partition"):
        yield Flaw(Rule.TABLE, f"Links would leave {relation.name} with no lineage event.")
    elif action.take("attach partition"):
        guarded.relations.append(Relation(action.name(), relation.table))
        yield unjudged(f"any rows in the partition would enter {relation.name} past the gate")
    elif action.take("drop constraint"):
        yield from _drop_constraint(action, relation)
    elif action.at("drop|rename"):
        action.take("drop|rename")
        action.take("column")
        action.take("if exists")
        if (column := action.identifier()) in relation.protected:
            yield Flaw(Rule.COLUMN, f"The gate needs {relation.name}.{column}, by that name.")
    elif action.take("alter"):
        action.take("column")
        yield from _alter_column(action, relation, alone)
    else:
        yield unjudged(f"this change to {relation.name} is unknown")


def _drop_constraint(action: Cursor, relation: Relation) -> Iterator[Flaw]:
    action.take("if exists")
    name = action.identifier()
    if relation.key_indexes is None:
        if not name.endswith(("_check", "_fkey", "_not_null")):
            yield unjudged(f"only the database knows if {name} is the key of {relation.name}")
    elif name in relation.key_indexes:
        yield drops_key(name, relation)


def _alter_column(action: Cursor, relation: Relation, alone: bool) -> Iterator[Flaw]:
    column = action.identifier()
    if action.take("set default") and not action.at("null"):
        relation.defaults.add(column)
    elif action.at("null") or action.at("drop default"):
        relation.defaults.discard(column)
    elif column in relation.table.identity and action.at("drop not null"):
        yield Flaw(Rule.COLUMN, f"{column} is a key of {relation.name}, and must stay NOT NULL.")
    elif column in relation.gates_own and action.at("set not null"):
        yield Flaw(Rule.COLUMN, f"The gate owns {relation.name}.{column}, and needs nulls there.")
    elif column not in relation.protected or any(map(action.at, _HARMLESS_FOR_COLUMN)):
        return
    elif action.take("type") or action.take("set data type"):
        widens = action.take("bigint") and not action
        if not (widens and column in relation.table.identity):
            yield Flaw(
                Rule.COLUMN,
                f"Retyping {relation.name}.{column} can rewrite stored links past the gate.",
            )
        elif not alone:
            yield Flaw(Rule.COLUMN, f"Widen {relation.name}.{column} in a statement of its own.")
    else:
        yield unjudged(f"this change to {relation.name}.{column} is unknown")
