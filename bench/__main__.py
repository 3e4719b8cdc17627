"""Runs one benchmark with its options, or else those of writing, auditing and scaling."""

import subprocess
import sys
from pathlib import Path

import click

_USUAL = ("writes", "audit", "scaling")
_FOLDER = Path(__file__).parent
_NAMES = sorted(
    {
        path.relative_to(_FOLDER).parts[0].removesuffix(".py")
        for path in _FOLDER.rglob("*.py")
        if path != Path(__file__) and '__name__ == "__main__"' in path.read_text("utf-8")
    }
)


@click.command(help=__doc__, context_settings={"allow_interspersed_args": False})
@click.argument("name", type=click.Choice(_NAMES), required=False)
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def main(name: str | None, options: tuple[str, ...]) -> None:
    for each in [name] if name else _USUAL:
        click.secho(f"\nbench.{each}", bold=True, err=True)
        if status := subprocess.call([sys.executable, "-m", f"bench.{each}", *options]):
            sys.exit(status)


if __name__ == "__main__":
    main()
