"""What the commands that write a file share: SSSOM's options, and the file itself."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import click

from linkgate.audit.disk import atomic_file
from linkgate.audit.export import compressed

_Command = TypeVar("_Command", bound=Callable[..., Any])

_SSSOM_OPTIONS = (
    click.option(
        "--prefix",
        "prefixes",
        type=(str, str),
        metavar="PREFIX IRI",
        multiple=True,
        help="An entry of SSSOM's CURIE map. Repeatable.",
    ),
    click.option(
        "--mapping-set-id", metavar="IRI", help="SSSOM's id of the set. Default: a new one."
    ),
    click.option("--license", metavar="IRI", help="SSSOM's license of the set."),
    click.option(
        "--ascii-only",
        is_flag=True,
        default=None,
        help="Percent-encode accents in SSSOM ids, for tools such as sssom-py that drop such rows.",
    ),
)


def sssom_options(command: _Command) -> _Command:
    for option in reversed(_SSSOM_OPTIONS):
        command = option(command)
    return command


def given_sssom(format_: str, has_prefixes: bool, options: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    if format_ != "sssom" and (has_prefixes or given):
        raise click.UsageError(
            "Prefixes, a license, a set's id and --ascii-only go with --format sssom."
        )
    return given


def require_file_for_json(file: str, as_json: bool) -> None:
    if as_json and file == "-":
        raise click.UsageError("With --json, stdout holds the summary. Give a FILE.")


@contextmanager
def output(file: str) -> Iterator[IO[bytes]]:
    """Standard output for -. A file appears only once it is whole, and FILE.gz is compressed."""
    with ExitStack() as stack:
        out: IO[bytes] = sys.stdout.buffer
        if file != "-":
            out = stack.enter_context(atomic_file(Path(file)))
        if file.lower().endswith(".gz"):
            out = stack.enter_context(compressed(out))
        yield out
