"""Options that the commands for auditors share."""

from pathlib import Path

import click

from linkgate.audit.notes import PublicKey, read_public_key

PATH = click.Path(path_type=Path)


def _public_key(
    _context: click.Context, _parameter: click.Parameter, given: str | None
) -> PublicKey | None:
    return None if given is None else read_public_key(given)


public_key_option = click.option(
    "--public-key",
    metavar="KEY",
    envvar="LINKGATE_PUBLIC_KEY",
    callback=_public_key,
    help="The checkpoints' public key, or its file. Default: LINKGATE_PUBLIC_KEY.",
)


archive_option = click.option(
    "--archive",
    "archives",
    type=PATH,
    multiple=True,
    help="A folder or file that `linkgate archive` wrote, or an earlier export. Repeatable.",
)


def required_key(key: PublicKey | None) -> PublicKey:
    if key is None:
        raise click.UsageError("A checkpoint means nothing without its key. Give --public-key.")
    return key
