"""`linkgate lint`: read SQL before it runs."""

import logging
import sys
from dataclasses import asdict
from glob import glob
from pathlib import Path
from typing import Any

import click

from linkgate.cli.options import database, dsn_option, given_dsn, json_option
from linkgate.cli.output import print_json, printable
from linkgate.errors import NoDatabase, Refused
from linkgate.lint import Finding, Guarded, Linter
from linkgate.policy.file import read_policy


def _guarded(policy: Path | None) -> Guarded:
    if policy:
        return Guarded.from_policy(read_policy(policy), database() if given_dsn() else None)
    try:
        connection = database()
    except NoDatabase as error:
        raise NoDatabase(f"{error}\nTo lint without a database, pass --policy FILE.") from error
    return Guarded.from_database(connection)


def _files(context: click.Context, parameter: click.Parameter, given: list[str]) -> list[Any]:
    """The shells of Windows leave *.sql for the program to expand."""
    if sys.platform == "win32":
        given = [name for each in given for name in sorted(glob(each)) or [each]]
    file = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
    return [file.convert(name, parameter, context) for name in given]


@click.command("lint")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, callback=_files)
@click.option(
    "--policy",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take the guarded tables from this file. No database is used unless --dsn is given.",
)
@dsn_option
@json_option
def command(files: list[Path], policy: Path | None, as_json: bool) -> None:
    """Report, by line, SQL that would weaken or trip the gate. Exits 1 on a finding.

    Nothing is run. Give the files in the order that they would run, or - for standard input.

    \b
    Example:
      linkgate lint --policy policy.toml migrations/*.sql
    """
    logging.getLogger("sqlglot").setLevel(logging.ERROR)  # what it cannot parse is a finding
    linter = Linter(_guarded(policy))
    findings: list[Finding] = []
    for path in files:
        if str(path) == "-":
            findings += linter.lint(sys.stdin.buffer.read(), "<stdin>")
        else:
            findings += linter.lint_file(path)
    findings = list(dict.fromkeys(findings))  # a file may be both named and included
    standing = [finding for finding in findings if not finding.allowed]
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        for each in standing:
            click.echo(printable(f"{each.file}:{each.line}: {each.rule}: {each.message}"))
        allowed = len(findings) - len(standing)
        click.echo(f"Files: {len(files)}, findings: {len(standing)}, allowed: {allowed}", err=True)
    if standing:
        click.get_current_context().exit(Refused.exit_code)
