"""What the importable linkgate offers to programs, as one fact to a line.

A fact is worded so that an addition leaves it true. At a release, keep the list:

    python -m tests.releases.surface > tests/releases/VERSION/offered.txt
"""

import inspect
import json
import pkgutil
import re
import typing
from itertools import pairwise
from pathlib import Path

import click

import linkgate
from linkgate.cli import main
from linkgate.database import connect
from linkgate.plpython.rules.policy import keys
from tests.releases import tour

CHECKOUT = Path(linkgate.__file__).parents[2]
ROLES = ("public", "linkgate_reader", "linkgate_reviewer", "linkgate_auditor", "linkgate_admin")
# The names that the manual gives.
PYTHON_NAMES = {
    "linkgate": linkgate.__all__,
    "linkgate.audit.checkpoints": ["read_checkpoints"],
    "linkgate.audit.notes": ["read_public_key"],
    "linkgate.audit.verify": ["verify"],
    "linkgate.calibration.federation": ["read_key", "share"],
    "linkgate.database": ["connect"],
    "linkgate.files": [
        *("Claim", "ReadOptions", "RejectsWriter", "SafeCsvWriter", "Skipped", "Unreadable"),
        *("read_claims", "read_outcomes", "write_sssom"),
    ],
    "linkgate.policy.deploy": ["deploy"],
    "linkgate.policy.file": ["read_policy"],
    "linkgate.policy.plan": ["plan"],
    "linkgate.server": ["Server", "temporary_server"],
}
# The manual reads what these return. Other results are only passed on.
READ_RESULTS = {"verify", "plan"}

_FUNCTIONS = """
    SELECT proname, pronargs, pronargdefaults, proargnames, proargmodes::text[],
           coalesce(proallargtypes, proargtypes::oid[])::regtype[]::text[],
           CASE WHEN prokind = 'p' THEN 'is a procedure'
                ELSE concat('returns ', CASE WHEN proretset THEN 'SETOF ' END, prorettype::regtype)
           END,
           ARRAY(SELECT role FROM unnest(%s::text[]) AS role
                 WHERE has_function_privilege(role, oid, 'EXECUTE'))
    FROM pg_proc WHERE pronamespace = 'linkgate'::regnamespace AND NOT starts_with(proname, '_')"""
_RELATIONS = """
    SELECT oid::regclass::text, array_agg(attname || ' ' || atttypid::regtype ORDER BY attnum),
           ARRAY(SELECT role FROM unnest(%s::text[]) AS role
                 WHERE has_table_privilege(role, oid, 'SELECT'))
    FROM pg_class JOIN pg_attribute ON attrelid = oid AND attnum > 0 AND NOT attisdropped
    WHERE relnamespace = 'linkgate'::regnamespace AND NOT starts_with(relname, '_')
          AND (relkind = 'v' OR relname IN ('lineage', 'confidence_audit', 'seals'))
       OR oid::regclass::text IN ('db2.entity_links', 'db2.entity_links_published')
    GROUP BY oid"""


def functions(db):
    rows = db.execute(_FUNCTIONS, [list(ROLES)])
    for name, inputs, defaults, names, modes, types, result, roles in rows:
        subject = f"function {name}"
        yield f"{subject} {result}"
        yield from (f"{subject} is for {role}" for role in roles)
        yield from (f"{subject} takes {n} arguments" for n in range(inputs - defaults, inputs + 1))
        for place, (label, type) in enumerate(zip(names or [], types, strict=True), 1):
            if modes and modes[place - 1] == "t":
                yield f"{subject} column {place - inputs} is {label} {type}"
            else:
                yield f"{subject} argument {place} is {label} {type}"


def relations(db):
    for name, columns, roles in db.execute(_RELATIONS, [list(ROLES)]):
        yield from (f"relation {name} is for {role}" for role in roles)
        yield from (f"relation {name} column {n} is {each}" for n, each in enumerate(columns, 1))


def sqlstates():
    """Those that the manual lists and the server's code names."""
    files = [*CHECKOUT.glob("plpython/**/*.py"), *CHECKOUT.glob("sql/**/*.sql")]
    source = "".join(file.read_text("utf-8") for file in files)
    page = (CHECKOUT / "docs/reference/errors.md").read_text("utf-8")
    for code in re.findall(r"(?m)^\| `(\w{5})`", page):
        if re.search(f"[\"']{code}[\"']", source):
            yield f"sqlstate {code}"


def policy_keys():
    for section in keys.SECTIONS:
        for key in section.keys:
            subject = f"policy {'.'.join(section.path)}{'.NAME' * section.named}.{key.name}"
            default = f"defaults to {json.dumps(key.default)}"
            yield f"{subject} {'is a key' if key.required else default}"
            if key.kind.expected.startswith("one of"):
                words = re.findall(r'"\w+"', key.kind.expected)
                yield from (f"{subject} takes {word}" for word in words)
    yield from (f"policy field {field}" for field in (*keys.CLAIM_FIELDS, *keys.GATE_FIELDS))


def commands(command=main, path="linkgate"):
    yield f"command {path}"
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        if each in arguments:
            names, form = [f"argument {arguments.index(each) + 1}"], "is an argument"
        else:
            names = [*each.opts, *each.secondary_opts]
            form = "is a flag" if each.is_flag else f"takes values: {each.nargs}"
        traits = [form, *(f"takes {word}" for word in getattr(each.type, "choices", ()))]
        traits += ["may be left out"] * (not each.required)
        traits += ["may be repeated"] * (each.multiple or each.nargs == -1)
        traits += [f"reads {each.envvar}"] * bool(each.envvar)
        yield from (f"command {path} {name} {trait}" for name in names for trait in traits)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def python_names():
    for module, names in PYTHON_NAMES.items():
        for name in names:
            try:
                value = pkgutil.resolve_name(f"{module}:{name}")
            except (ImportError, AttributeError):
                continue
            yield from _callable(f"python {module}.{name}", value)
            if name in READ_RESULTS:
                value, name = typing.get_type_hints(value)["return"], f"{name}()"
            if inspect.isclass(value):
                yield from _members(f"python {module}.{name}", value)


def _members(subject, cls):
    own = [each for each in cls.__mro__ if each.__module__.startswith("linkgate")]
    for name in {name for each in own for name in (*vars(each), *inspect.get_annotations(each))}:
        if not name.startswith("_"):
            member = getattr(cls, name, None)
            yield f"{subject}.{name}"
            if inspect.isroutine(member):
                yield from _callable(f"{subject}.{name}", member)


def _callable(subject, value):
    yield subject
    parameters = [p for p in inspect.signature(value).parameters.values() if p.name != "self"]
    for place, each in enumerate(parameters, 1):
        yield f"{subject} takes {each.name}"
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{subject} takes {each.name} in place {place}"
        if each.default is not each.empty:
            yield f"{subject} does without {each.name}"
    needed = [p for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    yield from (f"{subject} takes {n} arguments" for n in range(len(needed), len(parameters) + 1))


def members(subject, value, path=""):
    """Every path through some JSON, with the type at its end."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield f"{subject} has {path}.{name}"
            yield from members(subject, member, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from members(subject, item, f"{path}[]")
    elif value is not None:
        kind = {bool: "boolean", str: "string"}.get(type(value), "number")
        yield f"{subject} has {path or '.'} as a {kind}"


def offered():
    facts = {*sqlstates(), *policy_keys(), *commands(), *python_names()}
    with tour.toured() as (dsn, answers), connect(dsn) as db:
        facts |= {*functions(db), *relations(db)}
    for subject, answer in answers:
        facts |= set(members(f"json {subject}", answer))
    return facts


if __name__ == "__main__":
    for fact, following in pairwise([*sorted(offered()), ""]):
        if not following.startswith((f"{fact} ", f"{fact}.", f"{fact}[")):  # which implies it
            print(fact)
