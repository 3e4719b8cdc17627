"""Prints docs/reference/policy.md from the table of keys that validation reads."""

import json

from linkgate.plpython.rules.policy import keys
from linkgate.plpython.rules.policy.keys import Key, Loosens, Section

_INTRODUCTION = """\
# Policy reference

<!-- Generated: python -m linkgate.reference.policy > docs/reference/policy.md -->

A policy is a TOML file, and `linkgate policy init` writes one to start from. A key that is left out
takes its default. A deployed policy is stored with every default written out, so an upgrade of
linkgate does not change it. A duration is a whole number and a unit (`s`, `m`, `h`, `d` or `w`), or
several, as in `"1h30m"`.

An **amendment** is a change that may let in more links, raise a score or weaken the record, or
whose direction cannot be told. Deploying one needs `--amend`. The first policy is not an amendment.
"""
_NOTES = {
    "tables": (
        'NAME is `schema.table`, read as SQL reads it and quoted whole: `[tables."db2.links"]`. '
        "The fields for `columns` are "
        + ", ".join(f"`{field}`" for field in keys.CLAIM_FIELDS)
        + ", and the gate's own "
        + ", ".join(f"`{field}`" for field in keys.GATE_FIELDS)
        + "."
    ),
    "classes": (
        f"The classes {', '.join(keys.BUILT_IN_CLASSES)} always exist, and the defaults are given "
        "in that order. A class of your own has the defaults of standard."
    ),
    "outcomes": "Case and spaces are ignored. A list replaces the default, and no word is in two.",
    "matchers": "NAME is the exact value of the `matcher` column.",
    "signals": "NAME is a `signal_name`, ignoring case and spaces.",
    "records": "NAME is a dataset, the prefix of its ids, or a name in a table's `records`.",
    "origins": "NAME is a signal's `origin`, ignoring case and spaces.",
}


def _default(section: Section, key: Key) -> str:
    if key.default is None:
        return "required" if key.required else "none"
    defaults: list[object] = [key.default]
    if section.keys is keys.CLASS:
        position = keys.CLASS.index(key)
        defaults = [keys.class_keys(name)[position].default for name in keys.BUILT_IN_CLASSES]
    return ", ".join(f"`{json.dumps(default)}`" for default in defaults)


def _amendment(key: Key) -> str:
    if isinstance(key.loosens, Loosens):
        return key.loosens.value
    return "a move to a later value"


def _section(section: Section) -> str:
    notes = [_NOTES.get(section.path[0])]
    for action, risk in (("Adding", section.adding), ("Removing", section.removing)):
        if risk:
            notes.append(f"{action} one is an amendment: {risk}.")
    rows = [
        f"| `{key.name}` | {_default(section, key)} | {key.kind.expected} | {key.meaning} "
        f"| {_amendment(key)} |"
        for key in section.keys
    ]
    head = ["| Key | Default | Value | Meaning | Amendment |", "| --- | --- | --- | --- | --- |"]
    title = f"## [{'.'.join(section.path)}{'.NAME' if section.named else ''}]"
    return "\n\n".join(filter(None, [title, " ".join(filter(None, notes)), "\n".join(head + rows)]))


def page() -> str:
    return "\n".join([_INTRODUCTION, *(_section(section) + "\n" for section in keys.SECTIONS)])


if __name__ == "__main__":
    print(page(), end="")
