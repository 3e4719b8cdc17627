"""Judges CREATE, ALTER, DROP, TRUNCATE and GRANT by their keywords."""

from collections.abc import Iterator

from linkgate.lint.alter_table import drops_key, gate_object, judge_alter_table, judge_parent
from linkgate.lint.cursor import NAME_KINDS, Cursor, Name
from linkgate.lint.findings import Flaw, Rule, unjudged
from linkgate.lint.guarded import GATE, TRIGGER_PREFIX, Guarded, Relation
from linkgate.lint.tokens import Kind
from linkgate.plpython.rules.names import ENTITIES, INTERNAL_ROLES, PUBLISHED

_IN_A_SCHEMA = "view|function|procedure|routine|aggregate|sequence|index|type|domain|statistics"
_MODIFIERS = "global|local|temp|temporary|unlogged|unique|recursive|materialized|foreign|constraint"
_NEEDED_EXTENSIONS = ("plpython3u", "dblink", "plpgsql")


def judge_unknown(cursor: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    if name := guarded.named_in(cursor.tokens):
        yield unjudged(f"this kind of statement is unknown, and it names {name}")
    elif cursor and cursor.tokens[cursor.position].kind is Kind.VARIABLE:
        yield unjudged("a variable supplies the statement")


def judge_truncate(cursor: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    cursor.take("table")
    names = [item.table() for item in cursor.items()]
    yield from (gate_object(name) for name in names if guarded.is_gates(name))
    found = [relation for name in names for relation in guarded.find(name)]
    for relation in found:
        yield Flaw(Rule.TRUNCATE, f"The gate refuses TRUNCATE on {relation.name}. Retract links.")
    if cursor.has("cascade") and not found:
        yield unjudged("CASCADE may reach a guarded table by a foreign key")


def judge_create(cursor: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    cursor.take("or replace")
    while cursor.take(_MODIFIERS):
        pass
    if cursor.take("event trigger"):
        yield from _event_trigger(cursor)
    elif cursor.take("trigger"):
        yield from _create_trigger(cursor, guarded)
    elif cursor.take("rule") and cursor.skip_past("to"):
        name = cursor.name()
        if guarded.find(name) or guarded.is_gates(name):
            yield Flaw(Rule.TABLE, f"A rule can divert writes to {name} before the gate sees them.")
    elif cursor.take("index|policy") and cursor.skip_past("on"):
        if guarded.is_gates(name := cursor.table()):
            yield gate_object(name)
    elif cursor.at(f"table|{_IN_A_SCHEMA}"):
        yield from _create_named(cursor, guarded)
    elif not cursor.at("publication|role|user|database|subscription"):
        yield from judge_unknown(cursor, guarded)


def _create_named(cursor: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    is_view = cursor.at("view")
    cursor.position += 1
    cursor.take("if not exists")
    name = cursor.name()
    if guarded.is_gates(name):
        yield gate_object(name)
    if is_view and guarded.named_in(cursor.rest):
        guarded.views.add(name.own)
    if cursor.take("partition of"):
        for parent in guarded.find(cursor.name()):
            guarded.relations.append(
                Relation(name, parent.table, parent.columns, defaults=set(parent.defaults))
            )
    elif cursor.skip_past("inherits ("):
        for item in cursor.items():
            yield from judge_parent(item, guarded)


def _create_trigger(cursor: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    trigger = cursor.identifier()
    edits_rows = cursor.at("before") and (cursor.has("for each row") or cursor.has("for row"))
    cursor.skip_past("on")
    table = cursor.name()
    if guarded.is_gates(table):
        yield gate_object(table)
    elif guarded.find(table) and trigger.startswith(TRIGGER_PREFIX):
        yield Flaw(Rule.TRIGGER, f"This could replace the gate's trigger on {table}.")
    elif guarded.find(table) and edits_rows and trigger > TRIGGER_PREFIX:
        yield Flaw(
            Rule.TRIGGER,
            f"Triggers fire in order of name, so {trigger} could change a row after its verdict. "
            f'Give it a name that sorts before "{TRIGGER_PREFIX}".',
        )
    elif cursor.skip_past("execute function|procedure") and cursor.name().schema == GATE:
        yield Flaw(Rule.TRIGGER, "Only a policy may attach the gate's functions to a table.")


def _event_trigger(cursor: Cursor) -> Iterator[Flaw]:
    name = cursor.identifier()
    if GATE in name and not cursor.at("enable always"):
        yield Flaw(Rule.TRIGGER, f"The event trigger {name} protects the gate from DDL.")


def _trigger_on_table(cursor: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    cursor.take("if exists")
    trigger = cursor.identifier()
    cursor.take("on")
    table = cursor.name()
    if guarded.is_gates(table):
        yield gate_object(table)
    elif trigger.startswith(TRIGGER_PREFIX):  # the table may be a partition that no policy lists
        yield Flaw(
            Rule.TRIGGER, f"{trigger} is part of the gate on {table}. Deploy a policy instead."
        )
    elif guarded.find(table) and cursor.take("rename to") and cursor.identifier() > TRIGGER_PREFIX:
        yield unjudged(f"under its new name, {trigger} may change a row after its verdict")


def _schema(name: str, guarded: Guarded) -> Iterator[Flaw]:
    if name == GATE:
        yield gate_object(f"Schema {GATE}")
    elif guarded.holds_tables(name):
        yield Flaw(Rule.TABLE, f"Schema {name} holds guarded tables. Un-guard them first.")


def _role(cursor: Cursor) -> Iterator[Flaw]:
    if (name := cursor.identifier()).startswith(f"{GATE}_"):
        yield unjudged(f"{name} may be one of the gate's own roles")


def judge_alter(cursor: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    cursor.take("foreign|materialized")
    if cursor.take("table"):
        yield from judge_alter_table(cursor, guarded)
    elif cursor.take("event trigger"):
        yield from _event_trigger(cursor)
    elif cursor.take("trigger"):
        yield from _trigger_on_table(cursor, guarded)
    elif cursor.take("schema"):
        if (schema := cursor.identifier()) == GATE or cursor.at("rename"):
            yield from _schema(schema, guarded)
    elif cursor.take("role|user|group"):
        yield from _role(cursor)
    elif cursor.take(_IN_A_SCHEMA):
        name = cursor.table()
        if guarded.is_gates(name) or cursor.has(f"set schema {GATE}"):
            yield gate_object(name)
        elif cursor.at("rename value"):
            yield unjudged(f"{name} may be the type of a claim column, whose values would change")
        elif guarded.find(name):  # ALTER INDEX ... RENAME also renames a table
            yield from judge_unknown(cursor, guarded)
    elif not cursor.at("policy|publication|database|system"):
        yield from judge_unknown(cursor, guarded)


def judge_drop(cursor: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    cursor.take("foreign|materialized|procedural")
    if cursor.take("trigger"):
        yield from _trigger_on_table(cursor, guarded)
    elif cursor.at("owned"):
        yield unjudged("the role may own guarded tables")
    elif cursor.take("event") or cursor.at(
        f"table|schema|extension|language|role|user|group|{_IN_A_SCHEMA}"
    ):
        yield from _drop_each(cursor, guarded)
    elif not cursor.at("policy|rule|publication|database"):
        yield from judge_unknown(cursor, guarded)


def _drop_each(cursor: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    kind = cursor.identifier()
    cursor.take("concurrently")
    cursor.take("if exists")
    flaws = [fault for item in cursor.items() for fault in _drop_one(kind, item, guarded)]
    yield from flaws
    # A column goes with its type, and a type with its schema or extension.
    if not flaws and kind in ("type", "domain", "schema", "extension") and cursor.has("cascade"):
        yield unjudged("CASCADE may drop a column of a guarded table")


def _drop_one(kind: str, item: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    if kind == "trigger":
        yield from _event_trigger(item)
    elif kind == "schema":
        yield from _schema(item.identifier(), guarded)
    elif kind in ("role", "user", "group"):
        yield from _role(item)
    elif kind in ("extension", "language"):
        if (extension := item.identifier()) in _NEEDED_EXTENSIONS:
            yield Flaw(Rule.GATE_OBJECT, f"The gate needs {extension}.")
    elif guarded.is_gates(name := item.name()):
        yield gate_object(name)
    elif kind == "table" and guarded.find(name):
        yield Flaw(Rule.TABLE, f"{name} is guarded. Take it out of the policy before dropping it.")
    elif kind == "index":
        yield from (drops_key(name, each) for each in guarded.relations if _is_key(name, each))


def _is_key(index: Name, relation: Relation) -> bool:
    return index.schema in (None, relation.name.schema) and index.own in (
        relation.key_indexes or ()
    )


def judge_privileges(cursor: Cursor, guarded: Guarded) -> Iterator[Flaw]:
    """Rights on guarded tables, and membership of the gate's public roles, are routine."""
    if cursor.skip_past("on"):
        objects = cursor.tokens[cursor.position : cursor.find("to|from")]
        names = {token.value for token in objects if token.kind in NAME_KINDS}
        if GATE in names and not cursor.at("database"):
            yield gate_object(f"Each privilege in schema {GATE}")
        elif cursor.at("parameter") and names & {"session_replication_role", "event_triggers"}:
            yield Flaw(Rule.REPLICA_MODE, "This lets a role turn triggers off for its session.")
        elif (revoked := cursor.find("from")) is not None and _reach_the_gate(names, guarded):
            for token in cursor.tokens[revoked:]:
                if token.kind in NAME_KINDS and token.value.startswith(f"{GATE}_"):
                    yield gate_object(f"What {token.value} may do with a guarded table")
    else:
        for token in cursor.tokens:
            if token.kind in NAME_KINDS and token.value in INTERNAL_ROLES:
                yield gate_object(f"The role {token.value}")


def _reach_the_gate(names: set[str], guarded: Guarded) -> bool:
    """Whether one of these names a guarded table, one of its views or its schema."""
    tables = {
        relation.name.own + suffix
        for relation in guarded.relations
        for suffix in ("", PUBLISHED, ENTITIES)
    }
    return any(name in tables or guarded.holds_tables(name) for name in names)
