"""Prints docs/reference/cli.md from the commands' own help."""

import inspect
from collections.abc import Iterator

import click

from linkgate.cli import main

_SHARED = ("--dsn", "--json", "--help")
_INTRODUCTION = """\
# Command reference

<!-- Generated: python -m linkgate.reference.cli > docs/reference/cli.md -->

A command that needs a database takes `--dsn`, else `LINKGATE_DSN`, else libpq's environment. One
that reports takes `--json`. Data goes to stdout and progress to stderr. The exit code is 0 for
success, 1 for a finding (drift, a failed verification, a refused change), 2 for bad usage or input
and 3 for no usable database.
"""


def _paragraph(text: str) -> str:
    """Click keeps the lines of a paragraph that starts with a backspace."""
    if text.startswith("\b"):
        return f"```\n{inspect.cleandoc(text[1:])}\n```"
    return " ".join(text.split())


def _options(context: click.Context) -> Iterator[str]:
    for option in context.command.params:
        if isinstance(option, click.Option) and option.opts[0] not in _SHARED:
            flags, meaning = option.get_help_record(context) or ("", "")
            cells = (f"`{flags}`", " ".join(meaning.split()))
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _sections(parent: click.Context) -> Iterator[str]:
    group = parent.command
    if not isinstance(group, click.Group):
        return
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        assert command
        context = click.Context(command, parent, name)
        arguments = [
            p.make_metavar(context) for p in command.params if isinstance(p, click.Argument)
        ]
        options = list(_options(context))
        yield "## " + " ".join([context.command_path, *arguments])
        yield from map(_paragraph, inspect.cleandoc(command.help or "").split("\n\n"))
        if options:
            yield "\n".join(["| Option | Meaning |", "| --- | --- |", *options])
        yield from _sections(context)


def page() -> str:
    return (
        _INTRODUCTION + "\n" + "\n\n".join(_sections(click.Context(main, None, "linkgate"))) + "\n"
    )


if __name__ == "__main__":
    print(page(), end="")
