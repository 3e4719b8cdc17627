"""The `linkgate` command. Each module in `commands/` is the subcommand of that name."""

import gc
import importlib
import io
import pkgutil
import sys
from typing import Any

import click
import psycopg

from linkgate.cli import commands
from linkgate.cli.options import dsn_option
from linkgate.cli.sections import SECTIONS
from linkgate.database import explain_error
from linkgate.errors import LinkgateError

# A batch holds many objects at once, which Python would search for cycles again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class _Commands(click.Group):
    """Imports a subcommand only when it runs, and reports failures without a traceback."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        """What goes to a file or a pipe is the same bytes on every system: UTF-8, as written."""
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
                stream.reconfigure(encoding="utf-8", errors=stream.errors, newline="\n")
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        # On Windows, Click would expand *, ~ and $NAME even in a quoted note or key.
        return super().main(*args, **{"windows_expand_args": False, **kwargs})

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for title, summaries in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in summaries.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (LinkgateError, psycopg.Error) as error:
            failure = explain_error(error) if isinstance(error, psycopg.Error) else error
            click.echo(f"Error: {failure}", err=True)
            ctx.exit(failure.exit_code)


@click.group("linkgate", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="linkgate")
@dsn_option
def main() -> None:
    """A confidence gate inside PostgreSQL for entity links.

    Exit codes: 0 success, 1 a finding (drift, failed verification, refused change), 2 bad usage or
    input, 3 no usable database.
    """
