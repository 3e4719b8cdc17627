"""`linkgate server`: an embedded PostgreSQL with PL/Python."""

import os
from pathlib import Path

import click
from psycopg.conninfo import conninfo_to_dict

from linkgate.cli.options import json_option
from linkgate.cli.output import print_json
from linkgate.errors import BadInput
from linkgate.server import DEFAULT_VERSION, VERSIONS, Server
from linkgate.server.cluster import STOP_SIGNALS, SUPERUSER


def _usable_directory(_context: click.Context, _parameter: click.Parameter, path: Path) -> Path:
    data = Server(path).data_directory
    if os.path.exists(data) and not os.access(data, os.R_OK | os.X_OK):
        raise BadInput(f"{data} belongs to another user. Run this as the user who started it.")
    return path


directory_option = click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=".linkgate",
    envvar="LINKGATE_SERVER_DIR",
    show_default=True,
    show_envvar=True,
    callback=_usable_directory,
    help="Where the server keeps its data, log and socket.",
)
dbname_option = click.option("--dbname", default="postgres", show_default=True, help="Database.")
user_option = click.option("--user", default=SUPERUSER, show_default=True, help="Role.")


def _report(server: Server, dsn: str, as_json: bool) -> None:
    if as_json:
        print_json(
            {
                "dsn": dsn,
                "directory": server.directory,
                "version": server.version,
                "pid": server.pid,
            }
        )
    else:
        click.echo(dsn)


@click.group("server")
def command() -> None:
    """Run an embedded PostgreSQL with PL/Python, with no root and no Docker.

    \b
    Example:
      export LINKGATE_DSN="$(linkgate server start --dir db)"
    """


@command.command()
@directory_option
@click.option(
    "--version",
    type=click.IntRange(VERSIONS[0], VERSIONS[-1]),
    help=f"PostgreSQL's major version. Default: that of the data, else {DEFAULT_VERSION}.",
)
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="NAME=VALUE",
    help="A server setting, until it stops. May be repeated.",
)
@json_option
def start(
    directory: Path, version: int | None, assignments: tuple[str, ...], as_json: bool
) -> None:
    """Start the server and print its connection string. The first run downloads PostgreSQL.

    \b
    Example:
      linkgate server start --dir db --version 17 --set shared_buffers=1GB
    """
    settings = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not (name and equals):
            raise BadInput(f"--set takes NAME=VALUE, such as work_mem=64MB, not {assignment!r}.")
        settings[name] = value
    server = Server(directory, version)
    was_running = server.running
    if was_running and settings:
        raise BadInput("The server is already running, so --set cannot apply. Stop it first.")
    server.start(settings)
    state = "was already running" if was_running else "is running"
    click.echo(f"PostgreSQL {server.version} {state} in {server.directory}", err=True)
    _report(server, server.dsn(), as_json)


@command.command()
@directory_option
@click.option(
    "--mode",
    type=click.Choice(list(STOP_SIGNALS)),
    default="fast",
    show_default=True,
    help="smart waits for clients; fast disconnects them; immediate also skips the checkpoint.",
)
@json_option
def stop(directory: Path, mode: str, as_json: bool) -> None:
    """Stop the server. Its data stays.

    \b
    Example:
      linkgate server stop --dir db
    """
    server = Server(directory)
    if not server.data_directory.is_dir():
        raise BadInput(f"There is no server in {server.directory}. Name its directory with --dir.")
    was_running = server.running
    server.stop(mode)
    if as_json:
        print_json({"directory": server.directory, "was_running": was_running})
    else:
        click.echo("Stopped." if was_running else "The server was not running.", err=True)


@command.command()
@directory_option
@dbname_option
@user_option
@json_option
def dsn(directory: Path, dbname: str, user: str, as_json: bool) -> None:
    """Print the running server's connection string.

    \b
    Example:
      export LINKGATE_DSN="$(linkgate server dsn --dir db)"
    """
    server = Server(directory)
    _report(server, server.dsn(dbname, user), as_json)


@command.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@directory_option
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def psql(directory: Path, arguments: tuple[str, ...]) -> None:
    """Open the server's own psql on it. Other ARGUMENTS go to psql.

    \b
    Example:
      linkgate server psql --dir db -c 'TABLE linkgate.review_queue'
    """
    server = Server(directory)
    target = conninfo_to_dict(server.dsn())
    # Defaults in the environment leave -d and -U free. These two would lead to another server.
    environment = {k: v for k, v in os.environ.items() if k not in ("PGHOSTADDR", "PGSERVICE")}
    for variable, key in [
        ("PGHOST", "host"),
        ("PGPORT", "port"),
        ("PGDATABASE", "dbname"),
        ("PGUSER", "user"),
    ]:
        environment[variable] = str(target[key])
    program = server.program("psql")
    os.execve(program, [str(program), *arguments], environment)
