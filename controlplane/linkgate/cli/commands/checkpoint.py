"""`linkgate checkpoint`."""

from pathlib import Path

import click

from linkgate.audit.checkpoints import write_checkpoint
from linkgate.audit.notes import generate_key, public_key_path, read_signing_key
from linkgate.audit.sealing import may_seal, seal
from linkgate.cli.audit_options import PATH
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, progress


@click.command("checkpoint")
@click.option("--key", "key_path", type=PATH, required=True, help="The private key's file.")
@click.option("--dir", "folder", type=PATH, help="The folder that keeps this log's checkpoints.")
@click.option(
    "--new-key",
    "log_name",
    metavar="NAME",
    help="First make a key for the log called NAME, and its public key beside it.",
)
@dsn_option
@json_option
def command(key_path: Path, folder: Path | None, log_name: str | None, as_json: bool) -> None:
    """Sign the tree's size and root, so that no later rewrite can pass unseen.

    It seals first, if the role may. It signs nothing unless the tree extends the folder's latest
    checkpoint. Keep the key and the folder where the database's administrators cannot write.

    \b
    Example:
      linkgate checkpoint --key audit.key --new-key example.org/links
      linkgate checkpoint --key audit.key --dir checkpoints
    """
    if folder is None and log_name is None:
        raise click.UsageError("Give --dir to write a checkpoint, or --new-key to make a key.")
    key = read_signing_key(key_path) if log_name is None else generate_key(key_path, log_name)
    facts: dict[str, object] = {"public_key": str(key.public)}
    if log_name is not None:
        click.echo(f"Wrote {key_path} and {public_key_path(key_path)}.", err=True)
    text = f"{key.public}\n"
    if folder is not None:
        connection = database()
        if may_seal(connection):
            with progress("Sealing") as advance:
                seal(connection, advance)
        written = write_checkpoint(connection, key, folder)
        said = "Wrote" if written.is_new else "Nothing was sealed since"
        click.echo(f"{said} {written.path}.", err=True)
        text = str(written.checkpoint.note)
        facts |= {
            "path": str(written.path),
            "new": written.is_new,
            "tree_size": written.checkpoint.size,
            "root": written.checkpoint.root,
            "checkpoint": text,
        }
    if as_json:
        print_json(facts)
    else:
        click.echo(text.encode(), nl=False)
