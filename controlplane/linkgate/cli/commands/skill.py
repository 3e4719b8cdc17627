"""`linkgate skill`."""

from pathlib import Path

import click

from linkgate.agents.skill import install_skill


@click.command("skill")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Put the skill that teaches an AI agent to claim honestly into FOLDER, its folder of skills.

    \b
    Example:
      linkgate skill .agents/skills
    """
    click.echo(f"Wrote {install_skill(folder)}.")
