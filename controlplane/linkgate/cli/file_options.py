"""The options of commands that read a file. The command gets them as `options: ReadOptions`."""

import functools
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from linkgate.files.options import ReadOptions

Command = Callable[..., Any]


def _pairs(
    _context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for each in given:
        name, _, value = map(str.strip, each.partition("="))
        if not (name and value):
            raise click.BadParameter(f"{each!r} is not {parameter.metavar}.")
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{name} is given twice.")
    return pairs


_MAP = click.option(
    "--map",
    "column_map",
    metavar="FIELD=COLUMN",
    multiple=True,
    callback=_pairs,
    help="Read FIELD from the file's COLUMN. Repeatable.",
)
_FOR_OPENING = (
    click.option("--encoding", metavar="NAME", help="The text's encoding. Default: detected."),
    click.option("--sheet", metavar="NAME", help="The sheet to read from a workbook."),
)
_FOR_ANY_FILE = (
    _MAP,
    click.option(
        "--default",
        "defaults",
        metavar="FIELD=VALUE",
        multiple=True,
        callback=_pairs,
        help="Give VALUE to rows that have no FIELD. Repeatable.",
    ),
    click.option("--matcher", metavar="NAME", help="The matcher of every row."),
    click.option(
        "--score-scale",
        type=click.Choice([1, 100]),
        help="Whether scores run from 0 to 1 or from 0 to 100.",
    ),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
        help="How to read a date like 03/04/2026.",
    ),
    click.option(
        "--timezone", metavar="ZONE", help="The zone of times that name none. Default: UTC."
    ),
    *_FOR_OPENING,
)
_FOR_CLAIMS = (
    click.option(
        "--signal",
        "signals",
        metavar="COLUMN",
        multiple=True,
        help="Make a column of weights one signal of the evidence. Repeatable.",
    ),
    click.option("--derive-tier", is_flag=True, help="Give a row with no tier its score's tier."),
)


def _gathering(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(*args: Any, **given: Any) -> Any:
            read = {f.name: given.pop(f.name) for f in fields(ReadOptions) if f.name in given}
            return command(*args, options=ReadOptions(**read), **given)

        decorated: Command = run
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


claim_file_options = _gathering(*_FOR_ANY_FILE, *_FOR_CLAIMS)
outcome_file_options = _gathering(*_FOR_ANY_FILE)
merge_file_options = _gathering(_MAP, *_FOR_OPENING)
